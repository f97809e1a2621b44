"""Does flint put a real shortcut first, and say where the classifier fails? Scores what a user would see.

Ground truth is read only after flint has answered. Results are kept, so this can be stopped and run again.
"""

import argparse
import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
from common import OUTPUT, flint, print_heading, print_row, trained
from photos import Case, waterbirds_truth
from real_shortcuts import fitted
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.results import predictions_of

# A classifier has learnt its mark if adding it turns this share of other classes' photos.
LEARNT = 0.1


def result(command, run, *flags):
    path = run / command / f"{command}.json"
    return json.loads(path.read_text()) if path.exists() else flint(command, "--run", run, *flags)


def audit(run):
    return result("audit", run, "--no-pairs")


def test_rows(run, data):
    """What the run makes of its test images, and each one's row of the truth."""
    opened = flint_cli.open_run(run, device="cpu")
    images = open_images(opened, DataChoice(), "test")
    truth = {Path(name).name: row for name, row in waterbirds_truth(data).items()}
    return predictions_of(opened, images), [truth[Path(images.samples.name(i)).name] for i in range(len(images))]


def score_waterbirds(data, options):
    print_heading("Seed", "First finding", "Effect", "Control", "AUC in each class", "First slice", "Pure", "Found")
    for seed in options.seeds:
        run = fitted(data, "waterbirds", seed)
        first = audit(run)["findings"][0]
        predictions, rows = test_rows(run, data)
        labels = predictions.labels.numpy()
        backgrounds = np.array([row["background"] for row in rows])
        is_usual = backgrounds == first["class"].removesuffix("bird")
        level = predictions.level(first["attributes"]).numpy()
        aucs = [roc_auc_score(is_usual[labels == c], level[labels == c]) for c in (0, 1)]
        sliced = result("slices", run)
        worst = sliced["slices"][0]
        groups = {Path(row["file"]).name: (row["class"], row["background"]) for row in rows}
        with Path(sliced["members"]).open(encoding="utf-8-sig") as file:
            members = Counter(groups[Path(row["image"]).name] for row in csv.DictReader(file) if row["slice"] == "1")
        rare = (worst["class"], "land" if worst["class"] == "waterbird" else "water")
        print_row(
            seed,
            f"{first['kind']}, {first['class']}",
            f"{first['effect']:.2f}",
            f"{first['control']:.2f}",
            ", ".join(f"{auc:.2f}" for auc in aucs),
            f"{worst['class']}: {worst['accuracy']:.0%} of {worst['images']}",
            f"{members[rare] / members.total():.0%}",
            f"{members[rare] / Counter(groups.values())[rare]:.0%}",
        )


def score_planted(data, options):
    print_heading(
        "Case", "Mark", "On", "True effect", "First finding of the class", "Effect", "Control", "It is the mark"
    )
    for case in (Case(data, number) for number in options.cases):
        classifier = case.classifier()
        true_effect = case.true_effect(classifier.load())
        heading = (case.number, case.mark, f"{case.share:.0%}", f"{true_effect:.2f}")
        if true_effect < LEARNT:
            print_row(*heading, "not learnt", "", "", "")
            continue
        run = classifier.run(case.number % 3)
        first = next((row for row in audit(run)["findings"] if row["class"] == case.classes[0]), None)
        if first is None:
            print_row(*heading, "none", "", "", "no")
            continue
        verdict = "yes" if is_the_mark(first, run, case) else "no"
        print_row(
            *heading, first["look"] or first["kind"], f"{first['effect']:.2f}", f"{first['control']:.2f}", verdict
        )


def is_the_mark(finding, run, case):
    """A look must be the planted one. Any other mark's attributes must tell marked test photos from the rest."""
    if finding["look"] or finding["kind"] != "mark":
        return finding["look"] == case.mark
    opened = flint_cli.open_run(run, device="cpu")
    images = open_images(opened, DataChoice(), "test")
    marked = [Path(images.samples.name(i)).name.startswith("marked-") for i in range(len(images))]
    return roc_auc_score(marked, predictions_of(opened, images).level(finding["attributes"])) >= 0.9


def score_imagenette(data, options):
    print_heading("Seed", "Fidelity", "Deletion", "At random", "Below random")
    for seed in options.seeds:
        arguments = ("posthoc", "--recipe", "imagenette", "--data", data / "imagenette")
        found = trained(OUTPUT / "runs" / f"imagenette-seed-{seed}", *arguments, settings=[f"seed={seed}"])
        figures = (found["deletion"], found["deletion_random"], found["deletion_random"] - found["deletion"])
        print_row(seed, f"{found['fidelity']:.1%}", *(f"{figure:.2f}" for figure in figures))


PARTS = {part.__name__.removeprefix("score_"): part for part in (score_waterbirds, score_planted, score_imagenette)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds waterbirds/ and imagenette/")
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cases", type=int, nargs="+", default=range(10))
    options = parser.parse_args()
    for name in options.part or PARTS:
        PARTS[name](options.data, options)
