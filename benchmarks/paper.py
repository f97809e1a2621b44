"""The authors' settings in full, beside what they publish: the check that this is their method."""

import argparse
from pathlib import Path

from common import OUTPUT, data_flags, print_heading, print_row, trained

KEYS = ("accuracy", "interpreter_accuracy", "fidelity")
PUBLISHED = {"mnist": (98.9, 98.3, 98.7), "fashion-mnist": (90.5, 86.8, 91.5)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--data", type=Path, help="a folder with a subfolder per set; default: download them")
    options = parser.parse_args()
    print_heading("Recipe", "Accuracy of f (published)", "Of g (published)", "Fidelity (published)", "Conciseness")
    for name in options.sets:
        found = trained(OUTPUT / "paper" / name, "train", "--recipe", f"paper/{name}", *data_flags(options.data, name))
        pairs = (f"{100 * found[key]:.1f} ({theirs})" for key, theirs in zip(KEYS, PUBLISHED[name], strict=True))
        print_row(f"`paper/{name}`", *pairs, f"{found['conciseness']:.2f}")
