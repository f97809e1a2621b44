"""What `flint repair --auto` does to real shortcuts and planted marks, beside the same tuning with no edits.

Rows of the part `whole` run the command. The others call its stages up to the weights, so that they share one audit.
Each row is measured once and kept. Times are processor seconds.
"""

import argparse
import random
import shutil
import time
from pathlib import Path

import numpy as np
import real_sets
import torch
from common import OUTPUT, kept, print_heading, print_row
from photos import Case, logits_of, normalised, predict, read_folder, waterbirds_truth
from real_shortcuts import fitted, forty_masks
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import flint_cli
from flint_cli.config.repair import Tuning
from flint_cli.features.drift import open_field
from flint_cli.features.repair.grouping import Grouper, Known
from flint_cli.features.repair.locating import Locator
from flint_cli.features.repair.mending import cut_at, mend, prepared, settled
from flint_cli.features.repair.plan import Plan
from flint_cli.features.repair.request import RepairOptions, Request
from flint_cli.features.repair.tuning.tuner import Tuner
from flint_cli.features.repair.weights import copy_predictor
from flint_cli.run.images import DataChoice
from flint_cli.run.scored import score_images
from flint_cli.support.devices import tune_process

FOLDER = OUTPUT / "repair"


class Bench:
    """A run, and a copy of its classifier to repair again and again."""

    def __init__(self, folder, **options):
        self.run = flint_cli.open_run(folder, device="cpu", trust_code=True)
        request = Request.of(self.run, RepairOptions(auto=True, **options))
        known = Known.read(None, options.get("factors"), [request.train, request.test])
        training = request.training()
        name = "-".join([folder.name, *(Path(str(value)).name for value in options.values())])
        self.plan = Plan.model_validate(kept(FOLDER / f"{name}.json", lambda: request.plan(training, known).to_dict()))
        grouper = Grouper(self.run, self.plan, training.predictions, known)
        self.locator = Locator(self.run, self.plan, grouper, score_images(self.run, request.test), training)
        self.cut = cut_at(settled(Tuning(), self.run).layer, self.run, copy_predictor(self.run), request.train)
        self.net = self.cut.predictor.net

    def repair(self, method, seed, field=None, validation=None):
        """Leave `net` as the `method` makes it."""
        self.net.load_state_dict(self.run.model.predictor.net.state_dict())
        if method == "untouched" or not self.plan.targets:
            return self.net
        tuning = settled(Tuning(seed=seed, method="last-layer" if method == "last-layer" else "tune"), self.run)
        others = [folder and open_field(self.run, DataChoice(folder), None) for folder in (field, validation)]
        swapper, held_out = prepared(self.cut, self.locator, tuning, *others)
        if method != "no-edits":
            mend(self.locator, swapper, held_out, tuning)
            return self.net
        list(Tuner(swapper, held_out, tuning, with_edits=False).rounds())
        if self.locator.grouper.evens_classes or validation:
            held_out.centre_classes()
        return self.net


@torch.no_grad()
def margins(net, pixels):
    return torch.cat([logits_of(net, normalised(batch)).diff()[:, 0] for batch in pixels.split(16)])


def print_means(title, rows):
    print_row(title, len(rows), *(f"{np.mean([row[key] for row in rows]):.3f}" for key in rows[0]))


def score_waterbirds(data, options):
    """DFR (Kirichenko et al. 2023) refits the last layer to held-out images with their true groups evened."""
    name = options.classifier
    side = real_sets.TRAINING[name][1]
    truth = {Path(file).name: row["background"] == "water" for file, row in waterbirds_truth(data).items()}

    def read(folder):
        paths, pixels, labels = read_folder(data / "waterbirds" / folder, side)
        return pixels, labels, 2 * labels + torch.tensor([truth[path.name] for path in paths])

    pixels, labels, groups = read(options.split)
    bench = Bench(fitted(data, name, 0))

    @torch.no_grad()
    def answers(method, seed):
        if method != "dfr":
            return margins(bench.repair(method, seed), pixels) > 0
        net = bench.repair("untouched", seed)
        held, held_labels, held_groups = read("tuning")
        own, scored = (
            torch.cat([net.forward_head(net.forward_features(normalised(batch)), True) for batch in images.split(16)])
            for images in (held, pixels)
        )
        weights = len(held) / 4 / held_groups.bincount()[held_groups]
        model = LogisticRegression(C=0.1, max_iter=500).fit(own, held_labels, sample_weight=weights)
        return torch.from_numpy(model.predict(scored))

    def measure(method, seed):
        right = (answers(method, seed) == labels).double()
        return {"accuracy": float(right.mean()), "worst": float((groups.bincount(right) / groups.bincount()).min())}

    print_heading("Method", "Seeds", "Accuracy", "Worst group")
    for method in options.methods or ("untouched", "auto", "no-edits", "dfr"):
        seeds = options.seeds[: 1 if method in ("untouched", "dfr") else None]
        files = [FOLDER / f"{name}-{Path(options.split).name}-{method}-{seed}.json" for seed in seeds]
        rows = [kept(file, lambda m=method, s=seed: measure(m, s)) for file, seed in zip(files, seeds, strict=True)]
        print_means(f"{method}: {', '.join(format(row['worst'], '.3f') for row in rows)}", rows)


def field_halves(data):
    """The even half of `lesions/field` is for choosing settings and for giving to flint. The odd half is scored."""
    paths = sorted((data / "lesions/field").glob("*/*"))
    chosen = {"unlabelled": paths[::2], "validation": random.Random(0).sample(paths[::2], 60)}
    for name, own in chosen.items():
        for path in own:
            folder = FOLDER / name / ("" if name == "unlabelled" else path.parent.name)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    return FOLDER / "unlabelled", FOLDER / "validation"


def score_lesions(data, options):
    unlabelled, validation = field_halves(data)
    _, test, test_labels = read_folder(data / "lesions/images/test", 160)
    _, field, labels = read_folder(data / "lesions/field", 160)
    masks = {"subject": str(data / "lesions/masks")}
    both = masks | {"factors": data / "lesions/truth.csv"}
    rows = {
        "untouched": (masks, "untouched", {}),
        "masks": (masks, "auto", {}),
        "masks-field": (masks, "auto", {"field": unlabelled}),
        "masks-validation": (masks, "auto", {"validation": validation}),
        "factors": (both, "auto", {}),
        "factors-no-edits": (both, "no-edits", {}),
        "factors-40-masks": (both | {"subject": str(forty_masks(data, 0))}, "auto", {}),
    }

    def measure(given, method, images, seed):
        net = Bench(fitted(data, "lesions", 0), **given).repair(method, seed, **images)
        scores = margins(net, field[1::2])
        return {
            "test": roc_auc_score(test_labels, margins(net, test)),
            "field": roc_auc_score(labels[1::2], scores),
            "balanced": balanced_accuracy_score(labels[1::2], scores > 0),
        }

    print_heading("Given", "Seeds", "Test AUC", "Field AUC", "Field balanced accuracy")
    for name in options.methods or rows:
        files = {seed: FOLDER / f"lesions-{name}-{seed}.json" for seed in options.seeds}
        print_means(name, [kept(file, lambda n=name, s=seed: measure(*rows[n], s)) for seed, file in files.items()])


def score_whole(data, options):
    given = {
        "xrays": {"field": data / "xrays/field"},
        "wolves": {},
        "lesions": {"subject": data / "lesions/masks", "field": data / "lesions/field"},
        "waterbirds": {},
    }

    def measure(name):
        run = flint_cli.open_run(fitted(data, name, 0), device="cpu")
        flint_cli.audit(run, subject=given[name].get("subject"), pairs=False).save(run.path / "audit", force=True)
        started = time.process_time()
        result = flint_cli.repair(run, auto=True, out=FOLDER / f"{name}-repaired", force=True, **given[name])
        return result.to_dict() | {"seconds": time.process_time() - started}

    print_heading("Set", "Outcome", "Largest effect", "Seconds", "Fine-tuning", "Verdict")
    for name in options.methods or given:
        row = kept(FOLDER / f"whole-{name}.json", lambda n=name: measure(n))
        effects = " to ".join(f"{row[when]['effect']['value']:.2f}" for when in ("before", "after"))
        seconds = (row["seconds"], real_sets.classifier(data, name).seconds)
        print_row(name, row["outcome"], effects, *(f"{value:.0f}" for value in seconds), row["verdict"])


def clean_accuracy(case, net, side):
    _, pixels, labels = read_folder(case.folder(marked=False) / "test", side)
    return float((predict(net, pixels) == labels).float().mean())


def score_planted(data, options):
    """The true mark's effect, and accuracy on photos without it."""

    def measure(case, seed):
        classifier = case.classifier()
        bench = Bench(classifier.run(case.number % 3))
        row = {"removed": ", ".join(target.kind for target in bench.plan.targets) or "nothing"}
        for method in ("untouched", "auto"):
            net = bench.repair(method, seed)
            row[method] = {"effect": case.true_effect(net), "accuracy": clean_accuracy(case, net, classifier.side)}
        unmarked = case.classifier(marked=False)
        return row | {"plain": clean_accuracy(case, unmarked.load(), unmarked.side)}

    print_heading("Case", "Seed", "Removed", "Effect", "Clean accuracy", "Trained without the mark")
    for case in (Case(data, number) for number in options.cases):
        for seed in options.seeds:
            row = kept(FOLDER / f"planted-{case.number}-{seed}.json", lambda c=case, s=seed: measure(c, s))
            changes = [f"{row['untouched'][key]:.1%} to {row['auto'][key]:.1%}" for key in ("effect", "accuracy")]
            print_row(f"{case.number}: {case.mark}", seed, row["removed"], *changes, f"{row['plain']:.1%}")


PARTS = {"waterbirds": score_waterbirds, "lesions": score_lesions, "whole": score_whole, "planted": score_planted}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the sets")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", help="the rows to measure")
    parser.add_argument("--classifier", choices=real_sets.WATERBIRDS, default="waterbirds")
    parser.add_argument("--split", choices=("tuning", "images/test"), default="images/test")
    parser.add_argument("--cases", type=int, nargs="+", default=range(4, 10))
    arguments = parser.parse_args()
    tune_process()
    PARTS[arguments.part](arguments.data, arguments)
