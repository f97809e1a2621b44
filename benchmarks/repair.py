"""Repairs of Waterbirds' and the planted cases' classifiers, beside other methods on the same weights.

It calls the stages of `flint repair` that make the weights, so that the rows share one audit.
Each row is measured once and kept. Times are CPU seconds.
"""

import argparse
import time
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import real_sets
import torch
import torch.nn.functional as F
from common import OUTPUT, kept, print_heading, print_row
from photos import Case, predict, read_folder, waterbirds_truth

import flint_cli
from flint_cli.config.repair import Tuning
from flint_cli.features.repair.locating import Locator
from flint_cli.features.repair.mending import cut_at, mend, settled, swappers
from flint_cli.features.repair.plan import Plan
from flint_cli.features.repair.request import RepairOptions, Request
from flint_cli.features.repair.tuning.lbfgs import minimise
from flint_cli.features.repair.weights import copy_predictor
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.predictions import Predictions
from flint_cli.run.scored import score_images
from flint_cli.support.devices import tune_process

FOLDER = OUTPUT / "repair"


class Bench:
    """A classifier's run, and a copy of the classifier to repair again and again."""

    def __init__(self, classifier, attributes=(), seed=0, settings=()):
        self.name = "-".join([classifier.name, *map(str, attributes)])
        self.run = flint_cli.open_run(classifier.run(seed, settings), device="cpu", trust_code=True)
        self.request = Request.of(self.run, RepairOptions(attributes, auto=not attributes))
        self.training = self._training_images()
        self.cut = cut_at(settled(Tuning(), self.run).layer, self.run, copy_predictor(self.run), self.request.train)
        self.net = self.cut.predictor.net

    def _training_images(self):
        """A run keeps only its sample's predictions, so the whole one is kept here."""
        path = FOLDER / f"{self.name}-predictions.pt"
        if path.exists():
            self.run.cached_predictions[self.request.train.fingerprint] = Predictions(**torch.load(path))
        scored = score_images(self.run, self.request.train)
        FOLDER.mkdir(parents=True, exist_ok=True)
        torch.save(asdict(scored.predictions), path)
        return scored

    @cached_property
    def plan(self):
        return Plan.model_validate(
            kept(FOLDER / f"{self.name}-plan.json", lambda: self.request.plan(self.training).to_dict())
        )

    @cached_property
    def located(self):
        return Locator(self.run, self.plan, self.training.predictions, {}).locate(self.training)

    def restore(self):
        self.net.load_state_dict(self.run.model.predictor.net.state_dict())

    def repair(self, located, **settings):
        """Repair `net`, and return the seconds that it took."""
        self.restore()
        tuning = settled(Tuning(**settings), self.run)
        started = time.process_time()
        mend(*swappers(self.cut, located, None, tuning), tuning)
        return time.process_time() - started


class Waterbirds(Bench):
    """Scored on `split`: `tuning` to choose settings, and `test` at the end."""

    def __init__(self, data, split):
        self.classifier = real_sets.classifier(data, "waterbirds")
        super().__init__(self.classifier, settings=[f"data.test_limit={real_sets.WATERBIRDS_TEST_IMAGES}"])
        self.split = split
        self.truth = waterbirds_truth(data)
        self.tuning = open_images(self.run, DataChoice(data / "waterbirds/tuning"), "test")
        self.scored = self.tuning if split == "tuning" else self.request.test

    @torch.no_grad()
    def last_inputs(self, images):
        """The input (N, D) to `net`'s last layer. No repair changes what leads to layer4, so that is kept in a file."""
        path = FOLDER / f"{self.name}-{images.fingerprint}.pt"
        if not path.exists():
            torch.save(
                torch.cat([self.cut.predictor.tapped(pixels)[-2].half() for _, pixels in images.batches("")]), path
            )
        batches = torch.load(path).permute(0, 3, 1, 2).split(32)
        return torch.cat([self.net.forward_head(self.net.layer4(batch.float()), pre_logits=True) for batch in batches])

    def true_groups(self, images):
        backgrounds = [self.truth[Path(name).name]["background"] for name in names(images)]
        return 2 * images.labels + torch.tensor([background == "water" for background in backgrounds])

    def score(self, predicted):
        right = (predicted == self.scored.labels).double()
        groups = self.true_groups(self.scored)
        return {"accuracy": float(right.mean()), "groups": (groups.bincount(right) / groups.bincount()).tolist()}

    def tuned(self, located, **settings):
        seconds = self.repair(located, **settings)
        return self.score(self.net.fc(self.last_inputs(self.scored)).argmax(1)) | {"seconds": seconds}

    def features(self, images):
        """The original classifier's input (N, D) to its last layer."""
        path = FOLDER / f"{self.name}-{images.fingerprint}-features.pt"
        if not path.exists():
            self.restore()
            torch.save(self.last_inputs(images), path)
        return torch.load(path)

    def last_layer(self, images, weights, pull, from_old=False):
        """A last layer fitted to weighted images, and held by `pull` to zero or to the old one."""
        features = self.features(images)
        old = self.run.model.predictor.net.fc
        anchor = old.weight * from_old

        def loss(matrix, bias):
            losses = F.cross_entropy(features @ matrix.T + bias, images.labels, reduction="none")
            return losses @ (weights / weights.sum()).float() + pull * (matrix - anchor).square().sum()

        return minimise(loss, [anchor, old.bias * from_old])

    def best_last_layer(self, layers):
        """The score of the one with the best worst group on the tuning images, whose true groups so help a baseline."""
        groups = self.true_groups(self.tuning)

        def answers(layer, images):
            return F.linear(self.features(images), *layer).argmax(1)

        def worst(layer):
            return (groups.bincount(answers(layer, self.tuning) == self.tuning.labels) / groups.bincount()).min()

        return self.score(answers(max(layers, key=worst), self.scored))


def names(images):
    return [images.samples.name(index) for index in range(len(images))]


def evened(groups):
    return 1 / groups.bincount()[groups]


PULLS = (1e-4, 1e-3, 1e-2, 1e-1)


def untouched(bench, seed):
    return bench.score(bench.run.model.predictor.net.fc(bench.features(bench.scored)).argmax(1))


def class_balanced(bench, seed):
    train = bench.request.train
    return bench.best_last_layer([bench.last_layer(train, evened(train.labels), pull) for pull in PULLS])


def afr(bench, seed):
    """Qiu et al. 2023, but on the training images: these weights were trained with none held out."""
    train = bench.request.train
    chances = bench.run.model.predictor.net.fc(bench.features(train)).softmax(1)[range(len(train)), train.labels]
    weights = [evened(train.labels) * (-gamma * chances).exp() for gamma in (1, 2, 4, 8, 16)]
    return bench.best_last_layer([bench.last_layer(train, w, pull, True) for w in weights for pull in (*PULLS[1:], 1)])


def true_groups_in_training(bench, seed):
    train = bench.request.train
    return bench.best_last_layer([bench.last_layer(train, evened(bench.true_groups(train)), pull) for pull in PULLS])


def dfr(bench, seed):
    """Kirichenko et al. 2023: the last layer on held-out images, with their true groups evened."""
    return bench.best_last_layer([bench.last_layer(bench.tuning, evened(bench.true_groups(bench.tuning)), 1e-2)])


def with_unwanted(located, unwanted):
    return replace(located, context=replace(located.context, unwanted=unwanted))


def no_swap(located):
    return with_unwanted(located, torch.zeros_like(located.context.unwanted))


def random_cells(located):
    """As many cells of each image, anywhere in it."""
    cells = located.context.unwanted.flatten(1)
    order = torch.rand(cells.shape, generator=torch.Generator().manual_seed(0)).argsort(1)
    return with_unwanted(located, cells.gather(1, order).view_as(located.context.unwanted))


def common_only(bench):
    """The training images but for the two rare groups. The classifier and its run have seen those all the same."""
    rows = torch.isin(bench.true_groups(bench.located.images), torch.tensor([0, 3])).nonzero()[:, 0]
    scored = replace(bench.training, predictions=bench.training.predictions[rows])
    return Locator(bench.run, bench.plan, scored.predictions, {}).locate(scored)


METHODS = {
    "untouched": untouched,
    "auto": lambda bench, seed: bench.tuned(bench.located, seed=seed),
    "last-layer": lambda bench, seed: bench.tuned(bench.located, seed=seed, method="last-layer"),
    "no-swap": lambda bench, seed: bench.tuned(no_swap(bench.located), seed=seed),
    "random-cells": lambda bench, seed: bench.tuned(random_cells(bench.located), seed=seed),
    "class-balanced": class_balanced,
    "afr": afr,
    "true-groups": true_groups_in_training,
    "dfr": dfr,
    "common-only": lambda bench, seed: bench.tuned(common_only(bench), seed=seed),
    "common-only-no-swap": lambda bench, seed: bench.tuned(no_swap(common_only(bench)), seed=seed),
}


def run_waterbirds(arguments):
    bench = Waterbirds(arguments.data, arguments.split)
    print_heading("Method", "Seeds", "Accuracy", "Worst group", "Each seed's", "Seconds")
    for method in arguments.methods:
        rows = [
            kept(
                FOLDER / f"waterbirds-{arguments.split}-{method}-{seed}.json",
                lambda m=method, s=seed: METHODS[m](bench, s),
            )
            for seed in arguments.seeds
        ]
        worst = [100 * min(row["groups"]) for row in rows]
        accuracy = 100 * np.mean([row["accuracy"] for row in rows])
        seconds = np.mean([row.get("seconds", 0) for row in rows])
        each = ", ".join(f"{value:.1f}" for value in worst)
        print_row(method, len(rows), f"{accuracy:.1f}", f"{np.mean(worst):.1f}", each, f"{seconds:.0f}")


def clean_accuracy(case, net, side):
    _, pixels, labels = read_folder(case.folder(marked=False) / "test", side)
    return float((predict(net, pixels) == labels).float().mean())


def planted(case, classifier, seed, attributes=(), **settings):
    """The true mark's effect, and accuracy on photos without it."""
    bench = Bench(classifier, attributes, case.number % 3)

    def measure():
        side = classifier.side
        return {"effect": case.true_effect(bench.net, side), "accuracy": clean_accuracy(case, bench.net, side)}

    before = measure()
    if not bench.plan.targets:
        return {"removed": "nothing", "before": before, "after": before, "seconds": 0}
    seconds = bench.repair(bench.located, seed=seed, **settings)
    after = measure()
    removed = ", ".join(target.kind for target in bench.plan.targets)
    return {"removed": removed, "before": before, "after": after, "seconds": seconds}


def harmless(case, seed):
    """A classifier trained with no mark, rid of the attribute that matters least to it."""
    classifier = case.classifier(marked=False)
    scan = flint_cli.open_run(classifier.run(case.number % 3), device="cpu").scan
    attribute = int(scan.relevance.abs().amax(0).masked_fill(scan.dead, torch.inf).argmin())
    return planted(case, classifier, seed, [attribute])


def run_planted(arguments):
    print_heading("Case", "Seed", "Removed", "Effect", "Clean accuracy", "Trained without the mark", "Seconds")
    for case in (Case(arguments.data, number) for number in arguments.cases):
        train = case.transformer if arguments.part == "vit" else case.classifier
        unmarked = train(marked=False)
        plain = clean_accuracy(case, unmarked.load(), unmarked.side)
        for seed in arguments.seeds:
            name = FOLDER / f"{arguments.part}-{case.number}-{seed}.json"
            if arguments.part == "harmless":
                row = kept(name, lambda c=case, s=seed: harmless(c, s))
            else:
                row = kept(name, lambda c=case, t=train, s=seed: planted(c, t(), s))
            changes = [f"{row['before'][key]:.1%} to {row['after'][key]:.1%}" for key in ("effect", "accuracy")]
            title = f"{case.number}: {case.mark} on {case.share:.0%}"
            print_row(title, seed, row["removed"], *changes, f"{plain:.1%}", f"{row['seconds']:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("waterbirds", "planted", "vit", "harmless"))
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds waterbirds and imagenette")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--split", choices=("tuning", "test"), default="test")
    parser.add_argument("--cases", type=int, nargs="+", default=range(10))
    arguments = parser.parse_args()
    tune_process()
    (run_waterbirds if arguments.part == "waterbirds" else run_planted)(arguments)
