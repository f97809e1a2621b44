"""Train bundled recipes and print their measures on the test sets."""

import argparse
from pathlib import Path

from common import OUTPUT, print_heading, print_row, trained

RECIPES = ["demo", "mnist", "fashion-mnist", "quickdraw", "cifar10"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--data", type=Path, help="a folder with a subfolder per set; default: download them")
    options = parser.parse_args()
    headings = ("Accuracy of f", "Of g", "Fidelity", "Worst class", "Tree", "Conciseness", "Parts", "Overlap")
    print_heading("Recipe", *headings, "Deletion / random / centre", "Training")
    for recipe in options.recipes:
        data = ("--data", options.data / Path(recipe).name) if options.data and recipe != "demo" else ()
        found = trained(OUTPUT / "results" / recipe, "train", "--recipe", recipe, *data)
        shares = ("accuracy", "interpreter_accuracy", "fidelity", "worst_class_fidelity", "tree_fidelity")
        plain = {key: "n/a" if value is None else f"{value:.2f}" for key, value in found.items() if is_number(value)}
        print_row(
            f"`{recipe}`",
            *(f"{found[key]:.2%}" for key in shares),
            plain["conciseness"],
            f"{found['parts_per_class']:g}",
            plain["overlap"],
            " / ".join(plain[key] for key in ("deletion", "deletion_random", "deletion_centre")),
            f"{found['training_seconds']:.0f} s",
        )


def is_number(value):
    return isinstance(value, int | float | None)


if __name__ == "__main__":
    main()
