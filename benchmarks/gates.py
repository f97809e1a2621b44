"""Carry a mark's name to other models and gate them as docs/ci.md does: some that have learnt the mark, and some not.

A tainted model was trained apart from the reference, on other classes with the same kind of mark.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from common import print_heading, print_row
from photos import Case
from shortcuts import audit

import flint_cli

GATES = ["drop[watermark]<=0.05", "flip[watermark]<=0.1"]
# The cases that learnt their mark, each with another that has the same.
TWINS = [(4, 14), (8, 18), (9, 19), (7, 17), (6, 16)]
CLEAN = [4, 5, 6, 7, 8, 9, 0, 1, 2, 3]


def fitted(data, number, marked=True):
    return Case(data, number).classifier(marked).run(number % 3 if number < 10 else 0)


def gate(reference, run):
    """Name the reference's first mark as a user would, in copies of both runs."""
    mark = next(finding for finding in audit(reference)["findings"] if finding["kind"] == "mark")
    with tempfile.TemporaryDirectory() as scratch:
        old = flint_cli.open_run(shutil.copytree(reference, Path(scratch, "old")), device="cpu")
        new = flint_cli.open_run(shutil.copytree(run, Path(scratch, "new")), device="cpu")
        flint_cli.name(old, mark["attributes"][0], "watermark")
        carried = flint_cli.carry_names(new, old, min_similarity=0.7)
        return bool(carried.matched), flint_cli.audit(new, require=GATES, pairs=False).gates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds imagenette/")
    parser.add_argument("--pairs", type=int, default=len(TWINS), help="each gives two tainted models and two clean")
    options = parser.parse_args()
    data = options.data
    pairs = TWINS[: options.pairs]
    references = [number for twins in pairs for number in twins]
    twins = [number for pair in pairs for number in reversed(pair)]
    print_heading("Reference", "Mark", "New model", "Name", "Drop", "Flip", "Gates")
    for marked, numbers in ((True, twins), (False, CLEAN[: len(references)])):
        for reference, number in zip(references, numbers, strict=True):
            matched, gates = gate(fitted(data, reference), fitted(data, number, marked))
            print_row(
                reference,
                Case(data, reference).mark,
                f"{number}, {'tainted' if marked else 'clean'}",
                "matched" if matched else "gone",
                *("n/a" if result.value is None else f"{result.value:.2f}" for result in gates),
                "pass" if all(result.met for result in gates) else "fail",
            )


if __name__ == "__main__":
    main()
