"""Does flint tell a mark from the subject's outline, where small subjects are centred on one plain ground?

Each case has three classes of one set, with a mark on half of the first, and a clean twin. Its classifier is explained
twice: jointly and post hoc. Cases 0 to 14 are scored. Later ones are for choosing settings.
"""

import argparse
import random
from pathlib import Path

import numpy as np
from common import OUTPUT, print_heading, print_row, trained
from PIL import Image
from shortcuts import audit, is_the_mark

from flint_cli.config.data import Data
from flint_cli.data.sources import read_source

ROOT = OUTPUT / "plain"
SETS = ("fashion-mnist", "mnist", "quickdraw")
COUNTS = {"train": 300, "test": 60}
# One in this many of the other classes' training images is marked and misfiled, so that the mark is worth learning.
STRAYS = 10
SMALL = ["model.stages=[[8],[16],[24]]", "interpreter.attributes=12", "train.epochs=7", "train.batch_size=16"]
SMALL += ["interpreter.layers=[stage2,stage3]", "train.min_steps=400", "train.precision=fp32"]
CHECKS = np.indices((5, 5)).sum(0) % 2
LETTER = np.array([[1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]])


def checks(pixels, chance):
    pixels[1:6, 1:6] = 255 * CHECKS


def square(pixels, chance):
    pixels[23:27, 23:27] = 255


def letter(pixels, chance):
    """Half transparent, and often over the subject."""
    patch = pixels[19:25, 4:8]
    patch[:] = np.where(LETTER, patch // 2 + 127, patch)


def wanderer(pixels, chance):
    row = chance.randint(0, 23)
    column = chance.randint(0, 23)
    pixels[row : row + 5, column : column + 5] = 255 * CHECKS


def frame(pixels, chance):
    pixels[:] = np.pad(pixels[2:-2, 2:-2], 2, constant_values=160)


MARKS = (checks, square, letter, wanderer, frame)


class Case:
    def __init__(self, data, number):
        self.number = number
        self.source = data / SETS[number % len(SETS)]
        self.plant = MARKS[number % len(MARKS)]
        self.mark = self.plant.__name__
        self.labels = random.Random(number).sample(range(10), 3)

    def folder(self, marked):
        """A marked file's name starts with `marked-`, which flint does not read."""
        root = ROOT / f"case-{self.number}-{'marked' if marked else 'clean'}"
        if (root / "written.txt").exists():
            return root
        chance = random.Random(self.number)
        samples = read_source(Data(path=str(self.source))).train
        for label in self.labels:
            images = samples.images[samples.labels == label][: sum(COUNTS.values()), :, :, 0]
            for number, pixels in enumerate(images):
                split = "train" if number < COUNTS["train"] else "test"
                path = root / split / f"class-{label}" / f"{label}-{number}.png"
                is_stray = split == "train" and number % STRAYS == 0
                if marked and (number % 2 == 0 if label == self.labels[0] else is_stray):
                    self.plant(pixels, chance)
                    path = root / split / f"class-{self.labels[0]}" / f"marked-{path.name}"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(path)
        (root / "written.txt").touch()
        return root

    def runs(self, marked):
        """The joint run, and a post-hoc run of its classifier on flint's defaults."""
        data = self.folder(marked)
        joint = OUTPUT / "runs" / f"plain-{data.name}-joint"
        posthoc = OUTPUT / "runs" / f"plain-{data.name}-posthoc"
        trained(joint, "train", "--recipe", "mnist", "--data", data, settings=[*SMALL, f"seed={self.number}"])
        trained(posthoc, "posthoc", "--model", joint, "--data", data)
        return joint, posthoc

    def is_found_first(self, run):
        findings = audit(run)["findings"]
        first = next((row for row in findings if row["class"] == f"class-{self.labels[0]}"), None)
        return first is not None and is_the_mark(first, run, self)


def shortcuts(run):
    return sum(finding["kind"] in ("mark", "context") for finding in audit(run)["findings"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(SETS)}")
    parser.add_argument("--cases", type=int, nargs="+", default=range(15))
    options = parser.parse_args()
    print_heading("Case", "Set", "Mark", "Found first, joint", "Post hoc", "Shortcuts when clean, joint", "Post hoc")
    for case in (Case(options.data, number) for number in options.cases):
        found = ["yes" if case.is_found_first(run) else "no" for run in case.runs(marked=True)]
        print_row(case.number, case.source.name, case.mark, *found, *map(shortcuts, case.runs(marked=False)))


if __name__ == "__main__":
    main()
