"""What `flint repair --auto` does to real shortcuts, beside the same tuning with no cue in view.

Each row is measured once and kept.
"""

import argparse
import csv
import random
import shutil
from functools import cache, partial
from pathlib import Path

import numpy as np
import real_sets
import torch
from common import OUTPUT, kept, print_heading, print_row
from photos import normalised, read_folder
from real_sets import fitted
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.config.repair import Tuning, default_steps
from flint_cli.cues import Bench
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.drift import open_field
from flint_cli.features.repair.grouping import Known
from flint_cli.features.repair.mending import cut_at, mend, settled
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
    "lesions-small": ["ruler", "dark_corner"],
    "waterbirds-small": ["background"],
    "waterbirds": ["background"],
    "waterbirds-resnet50": ["background"],
}
SETS = list(TRUTH)[:6]
# Each class of these has a source of its own, so flint is given the field's images, with no labels.
WITH_FIELD = ("brains", "xrays")
CONTROL = "smiles"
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


def unlabelled_field(data, name):
    """In one folder and in no order, so that nothing tells the classes."""
    folder = FOLDER / f"{name}-field"
    paths = sorted((data / name / "field").glob("*/*"))
    folder.mkdir(parents=True, exist_ok=True)
    copies = {}
    for number, path in enumerate(random.Random(0).sample(paths, len(paths))):
        copies[shutil.copy(path, folder / f"{number}{path.suffix}").name] = str(path)
    return folder, copies


def whole(data, name, seed):
    """The command itself, as a user runs it."""

    def measure():
        run = flint_cli.open_run(fitted(data, name, 0), device="cpu")
        field = unlabelled_field(data, name)[0] if name in WITH_FIELD else None
        result = flint_cli.repair(run, auto=True, field=field, seed=seed, out=FOLDER / f"{name}-{seed}", force=True)
        return result.to_dict()

    return kept(FOLDER / f"{name}-whole-{seed}.json", measure)


@cache
def workshop(data, name):
    return Workshop(fitted(data, name, 0))


def repaired_net(data, name, seed):
    return flint_cli.open_run(whole(data, name, seed)["run"] or fitted(data, name, 0), device="cpu").model.predictor.net


def score_set(data, name, seeds):
    """Waterbirds has no field, as its test images have every group."""
    root, side = data / name.partition("-")[0], real_sets.TRAINING[name][1]
    field = root / ("images/test" if name.startswith("waterbirds") else "field")
    group_of = true_groups(root, TRUTH[name]) if TRUTH[name] else lambda path: Path(path).parent.name
    methods = {
        "Untouched": lambda _: real_sets.classifier(data, name).load(),
        "`--auto`": partial(repaired_net, data, name),
        "Plain tuning": lambda seed: workshop(data, name).control(seed),
        "True groups": lambda seed: workshop(data, name).control(seed, group_of),
    }

    def measure(make, seed):
        return figures(make(seed), field, side, group_of)

    for method, make in list(methods.items())[: 4 if TRUTH[name] else 3]:
        own = seeds[:1] if method == "Untouched" else seeds
        rows = [kept(FOLDER / f"{name}-{method}-{seed}.json", partial(measure, make, seed)) for seed in own]
        print_row(root.name if method == "Untouched" else "", method, *cells(rows))


def cells(rows):
    balanced, auc, worst = np.mean([list(row.values()) for row in rows], 0)
    return f"{balanced:.0%}", f"{auc:.2f}", f"{worst:.0%}"


def score_labelling(data, name, seeds):
    """The field's images that flint asks to have labelled, against as many at random. No picked image is scored."""
    originals = unlabelled_field(data, name)[1]
    asked = [originals[Path(image).name] for image in whole(data, name, seeds[0])["to_label"]]
    if not asked:
        return
    picks = {
        "None": [],
        "Asked for": asked,
        "At random": random.Random(0).sample(sorted(originals.values()), len(asked)),
    }
    without = {image for own in picks.values() for image in own}

    def measure(images, seed):
        net = repaired_net(data, name, seeds[0])
        if images:
            field = open_field(workshop(data, name).run, DataChoice(data / name / "field"), None)
            names = [field.samples.name(index) for index in range(len(field))]
            net = workshop(data, name).repaired(seed, field.subset(np.array([names.index(one) for one in images])))
        return figures(net, data / name / "field", real_sets.TRAINING[name][1], lambda path: path.parent.name, without)

    for title, images in picks.items():
        rows = [kept(FOLDER / f"{name}-labelled-{title}-{seed}.json", partial(measure, images, seed)) for seed in seeds]
        print_row("" if images else name, title, *cells(rows))


def print_outcome(data, name, seed):
    row = whole(data, name, seed)
    removed = ", ".join(one["name"] for one in row["removed"]) or "nothing"
    outcome = f"`{row['outcome']}`" if row["outcome"] else "none"
    print_row(name.partition("-")[0], removed, outcome)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each set")
    parser.add_argument("--sets", nargs="+", choices=TRUTH, default=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    tune_process()
    print_heading("Set", "Method", "Balanced accuracy", "AUC", "Worst group")
    for name in options.sets:
        score_set(options.data, name, options.seeds)
    print_heading("Set", "`--auto` removed", "Outcome")
    for name in [*options.sets, CONTROL]:
        print_outcome(options.data, name, options.seeds[0])
    print_heading("Set", "30 labelled field images", "Balanced accuracy", "AUC", "Worst class")
    for name in filter(WITH_FIELD.__contains__, options.sets):
        score_labelling(options.data, name, options.seeds)
