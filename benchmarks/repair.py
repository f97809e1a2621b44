"""What `flint repair --auto` does to real shortcuts and planted marks, beside the same tuning with no cue in view.

Each row is measured once and kept. Times are processor seconds.
"""

import argparse
import csv
import random
import time
from functools import partial
from pathlib import Path

import numpy as np
import real_sets
import torch
from common import OUTPUT, kept, print_heading, print_row
from photos import Case, normalised, predict, read_folder
from real_sets import fitted
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.config.repair import Tuning, default_steps
from flint_cli.cues import Bench
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.drift import open_field
from flint_cli.features.repair.grouping import Known
from flint_cli.features.repair.mending import cut_at, mend, settled
from flint_cli.features.repair.remains import WANTED, worth_labelling
from flint_cli.features.repair.request import OtherImages, RepairOptions, Request
from flint_cli.features.repair.sampling import RepairImages, gather
from flint_cli.features.repair.tuning.images import TuningImages
from flint_cli.features.repair.weighting import evening_weights
from flint_cli.features.repair.weights import copy_predictor
from flint_cli.run.images import DataChoice
from flint_cli.run.scored import score_images
from flint_cli.support.devices import tune_process

FOLDER = OUTPUT / "repair"
# The columns of each set's truth.csv that make its true groups.
TRUTH = {
    "colons": ["blue"],
    "smiles_tied": ["male"],
    "brains": [],
    "xrays": [],
    "lesions": ["ruler", "dark_corner"],
    "waterbirds": ["background"],
}
NOTHING = Known({}, {})


class Workshop:
    """A run, and a copy of its classifier to tune again and again."""

    def __init__(self, folder):
        self.run = run = flint_cli.open_run(folder, device="cpu", trust_code=True)
        request = Request.of(run, RepairOptions(auto=True))
        self.training = request.training()
        self.plan = request.plan(self.training, NOTHING)
        self.bench = Bench(run, ImagePool([score_images(run, request.test), self.training]))
        sizes = (len(request.train), len(run.classes), run.manifest.has_small_images, self.plan.edits_regions, 32)
        self.tuning = settled(Tuning(steps=default_steps(*sizes)), run, self.plan.kinds == {"trait"})
        self.cut = cut_at(self.tuning.layer, run, copy_predictor(run), request.train)

    def repaired(self, seed, added=None):
        """As `--auto` tunes it, without the check."""
        tuning = self.tuning.model_copy(update={"seed": seed})
        return self._tuned(
            gather(self.cut, self.bench, self.plan, NOTHING, OtherImages(None, None, added), tuning), seed
        )

    def control(self, seed, group_of=None):
        """As many steps with no edits. The classes are drawn equally often, or else each one's true groups."""
        pool = self.bench.images
        rows = pool.rows_of(self.training)
        labels = self.training.predictions.labels
        own = [group_of(pool.name(row)) for row in rows.tolist()] if group_of else labels.tolist()
        weights = evening_weights(torch.from_numpy(np.unique(own, return_inverse=True)[1]), labels)
        weights *= evening_weights(labels, 0 * labels)
        images = TuningImages(self.cut, pool, rows, weights, torch.zeros(len(rows), len(self.run.classes)), [])
        return self._tuned(RepairImages(images, None, None), seed)

    def _tuned(self, images, seed):
        net = self.cut.predictor.net
        net.load_state_dict(self.run.model.predictor.net.state_dict())
        mend(images, NOTHING, self.tuning.model_copy(update={"seed": seed}))
        return net


@torch.no_grad()
def margins(net, pixels):
    return torch.cat([net(normalised(batch)).diff()[:, 0] for batch in pixels.split(16)])


def true_groups(root, columns):
    """A function from an image's path to its class and true group."""
    with (root / "truth.csv").open(newline="") as file:
        rows = {Path(next(iter(row.values()))).name: row for row in csv.DictReader(file)}
    return lambda path: " ".join([Path(path).parent.name, *(rows[Path(path).name][key] for key in columns)])


def figures(net, folder, side, group_of, without=()):
    paths, pixels, labels = read_folder(folder, side)
    chosen = torch.tensor([str(path) not in without for path in paths])
    scores, labels = margins(net, pixels[chosen]), labels[chosen]
    right = ((scores > 0) == labels).double()
    groups = torch.from_numpy(np.unique([*map(group_of, paths)], return_inverse=True)[1])[chosen]
    return {
        "balanced": float((labels.bincount(right) / labels.bincount()).mean()),
        "auc": roc_auc_score(labels, scores),
        "worst": float((groups.bincount(right) / groups.bincount()).min()),
    }


def whole(data, name, seed):
    """The command itself, after an audit, as a user runs it."""

    def measure():
        run = flint_cli.open_run(fitted(data, name, 0), device="cpu")
        started = time.process_time()
        result = flint_cli.repair(run, auto=True, seed=seed, out=FOLDER / f"{name}-{seed}", force=True)
        return result.to_dict() | {"seconds": time.process_time() - started}

    return kept(FOLDER / f"{name}-whole-{seed}.json", measure)


def audited(data, name):
    folder = fitted(data, name, 0)
    if not (folder / "audit").exists():
        flint_cli.audit(flint_cli.open_run(folder, device="cpu"), pairs=False).save(folder / "audit", force=True)
    return Workshop(folder)


def score_set(data, name, seeds):
    """Waterbirds has no field, as its test images have every group."""
    root, side = data / name, real_sets.TRAINING[name][1]
    test, field = root / "images/test", root / ("images/test" if name == "waterbirds" else "field")
    group_of = true_groups(root, TRUTH[name]) if TRUTH[name] else lambda path: Path(path).parent.name
    workshop = audited(data, name)

    def measure(method, seed):
        net = workshop.run.model.predictor.net
        if method == "auto":
            net = flint_cli.open_run(whole(data, name, seed)["run"] or workshop.run.path).model.predictor.net
        elif method != "untouched":
            net = workshop.control(seed, group_of if method == "true groups" else None)
        found = {folder: figures(net, folder, side, group_of) for folder in {test, field}}
        return [found[test]["balanced"], *found[field].values()]

    for method in ["untouched", "auto", "plain tuning", "true groups"][: 4 if TRUTH[name] else 3]:
        own = seeds[: 1 if method == "untouched" else None]
        rows = [kept(FOLDER / f"{name}-{method}-{seed}.json", partial(measure, method, seed)) for seed in own]
        print_row(name, method, len(rows), *(f"{value:.3f}" for value in np.mean(rows, 0)))


def score_real(data, options):
    print_heading("Set", "Method", "Seeds", "Test: balanced", "Field: balanced", "Field: AUC", "Field: worst group")
    for name in options.sets:
        score_set(data, name, options.seeds)
    print_heading("Set", "Outcome", "Repair and its check", "Fine-tuning", "Verdict")
    for name in options.sets:
        row = whole(data, name, options.seeds[0])
        seconds = (row["seconds"], real_sets.classifier(data, name).seconds)
        print_row(name, row["outcome"], *(f"{value:.0f}" for value in seconds), row["verdict"])


def score_labelling(data, name, seed):
    """The field's images that flint asks to have labelled, against as many at random. Neither are scored."""
    workshop = audited(data, name)
    new = flint_cli.open_run(whole(data, name, seed)["run"], device="cpu")
    field = open_field(new, DataChoice(data / name / "field"), None)
    scored = score_images(new, field)
    scored.predictions.labels.fill_(-1)
    names = [field.samples.name(index) for index in range(len(field))]
    picks = {"none": [], "asked for": worth_labelling(scored), "at random": random.Random(seed).sample(names, WANTED)}
    without = {image for own in picks.values() for image in own}

    def measure(images):
        net = new.model.predictor.net
        if images:
            net = workshop.repaired(seed, field.subset(np.array([names.index(image) for image in images])))
        return figures(net, data / name / "field", real_sets.TRAINING[name][1], lambda path: path.parent.name, without)

    for title, images in picks.items():
        row = kept(FOLDER / f"{name}-labelled-{title}-{seed}.json", partial(measure, images))
        print_row(name, title, seed, *(f"{value:.3f}" for value in row.values()))


def score_labels(data, options):
    print_heading("Set", "Labelled", "Seed", "Field: balanced", "Field: AUC", "Field: worst class")
    for name in options.sets:
        for seed in options.seeds:
            score_labelling(data, name, seed)


def clean_accuracy(case, net, side):
    _, pixels, labels = read_folder(case.folder(marked=False) / "test", side)
    return float((predict(net, pixels) == labels).float().mean())


def score_planted(data, options):
    """The true mark's effect, and accuracy on photos without it."""

    def measure(case, seed):
        classifier = case.classifier()
        workshop = Workshop(classifier.run(case.number % 3))
        nets = (lambda _: workshop.run.model.predictor.net, workshop.repaired, workshop.control)
        return [[case.true_effect(net := make(seed)), clean_accuracy(case, net, classifier.side)] for make in nets]

    print_heading("Case", "Seed", "Untouched: effect, accuracy", "Repaired", "Plain tuning")
    for case in (Case(data, number) for number in options.cases):
        for seed in options.seeds:
            row = kept(FOLDER / f"planted-{case.number}-{seed}.json", partial(measure, case, seed))
            print_row(f"{case.number}: {case.mark}", seed, *(f"{effect:.2f}, {right:.1%}" for effect, right in row))


PARTS = {"real": score_real, "labels": score_labels, "planted": score_planted}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="+", choices=TRUTH, default=list(TRUTH))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cases", type=int, nargs="+", default=range(4, 10))
    arguments = parser.parse_args()
    tune_process()
    PARTS[arguments.part](arguments.data, arguments)
