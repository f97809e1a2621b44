"""What each loss term buys: one recipe with each term turned off in turn."""

import argparse
from pathlib import Path

from common import OUTPUT, data_flags, print_heading, print_row, trained
from results import measures

RECIPE = "quickdraw"
TERMS = {"entropy": "entropy", "the decoder": "input", "the dictionary": "dictionary"}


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
    parser.add_argument("--data", type=Path, help="a folder that holds quickdraw/; default: download it")
    data = parser.parse_args().data
    print_heading("Loss", "Accuracy of f", "Fidelity", "Conciseness", "Parts", "Overlap", "Deletion", "Decoder's error")
    print_measures("All terms", measures("joint", RECIPE, 0, data))
    for name, term in TERMS.items():
        arguments = ("train", "--recipe", RECIPE, *data_flags(data, RECIPE))
        found = trained(OUTPUT / "ablations" / term, *arguments, settings=[f"loss.{term}.weight=0"])
        print_measures(f"Without {name}", found)
