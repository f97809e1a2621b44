"""Each set's predictor trained alone, jointly, and alone with a post-hoc interpreter, over several seeds."""

import argparse
import statistics
from pathlib import Path

from common import ALONE, DEALT, OUTPUT, data_flags, print_heading, print_row, trained

SEEDS = {"mnist": 3, "fashion-mnist": 3, "quickdraw": 3, "cifar10": 1}
POSTHOC_IMAGES = 15_000
# Each row is a kind of training, a measure, and the decimals to print; shares are in percent.
ROWS = {
    "Accuracy of f, alone": ("alone", "accuracy", 100, 2),
    "Accuracy of f, joint": ("joint", "accuracy", 100, 2),
    "Accuracy of g, joint": ("joint", "interpreter_accuracy", 100, 2),
    "Fidelity, joint": ("joint", "fidelity", 100, 2),
    "Fidelity, post-hoc": ("posthoc", "fidelity", 100, 2),
    "Worst class's fidelity, joint": ("joint", "worst_class_fidelity", 100, 1),
    "The tree's fidelity, joint": ("joint", "tree_fidelity", 100, 1),
    "Conciseness, joint": ("joint", "conciseness", 1, 2),
    "Conciseness, post-hoc": ("posthoc", "conciseness", 1, 2),
    "Parts per class, joint": ("joint", "parts_per_class", 1, 1),
    "Parts per class, post-hoc": ("posthoc", "parts_per_class", 1, 1),
    "Overlap, joint": ("joint", "overlap", 1, 2),
    "Overlap, post-hoc": ("posthoc", "overlap", 1, 2),
    "Deletion, joint": ("joint", "deletion", 1, 2),
    "Deletion at random, joint": ("joint", "deletion_random", 1, 2),
    "Deletion of the centre, joint": ("joint", "deletion_centre", 1, 2),
    "Seconds of joint training": ("joint", "training_seconds", 1, 0),
}


def measures(kind, recipe, seed, data):
    """The metrics of one training. `posthoc` explains the predictor of `alone`, with the same hold-out."""
    folder, source, settings = OUTPUT / "results" / recipe / str(seed), data_flags(data, recipe), [f"seed={seed}"]
    if kind == "posthoc":
        measures("alone", recipe, seed, data)
        settings += [f"data.limit={POSTHOC_IMAGES}"] + ([] if data else [f"data.dataset={recipe}"])
        return trained(folder / kind, "posthoc", "--model", folder / "alone", *source, settings=[*settings, DEALT])
    return trained(folder / kind, "train", "--recipe", recipe, *source, settings=settings + ALONE * (kind == "alone"))


def cell(row, recipe, data):
    kind, key, scale, decimals = row
    found = [measures(kind, recipe, seed, data)[key] for seed in range(SEEDS[recipe])]
    if None in found:
        return "n/a"
    spread = f" ± {scale * statistics.stdev(found):.{decimals}f}" if len(found) > 1 else ""
    return f"{scale * statistics.fmean(found):.{decimals}f}{spread}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--data", type=Path, help="a folder with a subfolder per set; default: download them")
    options = parser.parse_args()
    print_heading("", *(f"`{recipe}`" for recipe in options.recipes))
    for name, row in ROWS.items():
        print_row(name, *(cell(row, recipe, options.data) for recipe in options.recipes))
