"""What each loss term buys: a recipe with each term turned off in turn."""

import argparse
from pathlib import Path

from common import OUTPUT, data_flags, print_heading, print_row, trained
from results import measures

TERMS = {"entropy": "entropy", "input": "the decoder", "dictionary": "the dictionary"}


def print_measures(name, found):
    print_row(
        name,
        *(f"{found[key]:.2%}" for key in ("accuracy", "fidelity")),
        f"{found['conciseness']:.2f}",
        f"{found['parts_per_class']:g}",
        "n/a" if found["overlap"] is None else f"{found['overlap']:.2f}",
        f"{found['deletion']:.2f}",
        f"{found['reconstruction_error']:.3f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", nargs="?", default="fashion-mnist")
    parser.add_argument("--without", nargs="+", default=list(TERMS), choices=TERMS)
    parser.add_argument("--data", type=Path, help="a folder with a subfolder per set; default: download them")
    options = parser.parse_args()
    train = ("train", "--recipe", options.recipe, *data_flags(options.data, options.recipe))
    print_heading("Loss", "Accuracy of f", "Fidelity", "Conciseness", "Parts", "Overlap", "Deletion", "Decoder's error")
    print_measures("All terms", measures("joint", options.recipe, 0, options.data))
    for term in options.without:
        found = trained(OUTPUT / "ablations" / options.recipe / term, *train, settings=[f"loss.{term}.weight=0"])
        print_measures(f"Without {TERMS[term]}", found)
