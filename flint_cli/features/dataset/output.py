"""A data check as cards, JSON and a table."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from flint_cli.data.sketches import COLUMN
from flint_cli.features.dataset.findings import DataFindings, Listing
from flint_cli.features.dataset.giveaways import Giveaway
from flint_cli.gates import GateResult
from flint_cli.output.base import write_rows
from flint_cli.output.cards import Card, CardOutput, Strip
from flint_cli.output.pictures.tiles import TILE
from flint_cli.output.plain_words import counted, quoted, rounded
from flint_cli.output.summary import percents
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run
from flint_cli.support.errors import listing
from flint_cli.support.files import Json

SOURCES = {
    "band": "the outer band",
    "size": "the image's size",
    "format": "the file's format",
    "compression": "the file's compression",
    "brightness": "brightness and contrast",
    "colour": "the overall colour",
    "sharpness": "sharpness",
}
MEAN_OF = 60
MOST_CLASSES = 12
MOST_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class DataOutput(CardOutput):
    """With a `run`, so many of its checked images are `leaked`, and the others give the `accuracy_without` them."""

    listing: Listing
    found: DataFindings
    gates: list[GateResult] = field(default_factory=list)
    run: Run | None = None
    leaked: int = 0
    accuracy_with: Figure | None = None
    accuracy_without: Figure | None = None

    command = "data"

    def to_dict(self) -> Json:
        found = self.found.to_dict()
        del found["sample"]
        for duplicate in found["duplicates"]:
            del duplicate["rows"]
        return {"verdict": f"{self.verdict().title}.", **found, "gates": [gate.to_dict() for gate in self.gates]}

    def rows(self) -> list[Json]:
        return [giveaway.to_dict() for giveaway in self.found.giveaways]

    def fingerprint(self) -> str:
        return self.listing.fingerprint

    def write_tables(self, folder: Path) -> Json:
        rows = [
            {"set": number, "image": image, "split": split, "class": name}
            for number, one in enumerate(self.found.duplicates, 1)
            for image, split, name in zip(one.images, one.splits, one.classes, strict=True)
        ]
        return {"csv": write_rows(folder / "duplicates.csv", ("set", "image", "split", "class"), rows)}

    @property
    def notable(self) -> list[Giveaway]:
        return [giveaway for giveaway in self.found.giveaways if giveaway.notable]

    def verdict(self) -> Card:
        if problems := self.problems(False):
            has_leaks = self.found.duplicates or self.found.shared_groups or self.leaked
            return Card(problems[0].title, [f"{card.title}." for card in problems[1:]], "bad" if has_leaks else "doubt")
        compared = f"flint compared {counted(sum(self.found.images.values()), 'image')}."
        if not self.found.giveaways:
            why = "Whether the class is given away was not measured: that needs two classes with five images each."
            return Card("No copies were found", [compared, why], "doubt")
        groups = f"No {self.found.group_column} is in two splits."
        if not self.found.group_column or len(self.found.images) < 2:
            groups = "Groups, such as patients, were not checked: that needs splits and a table that names them."
        return Card("No giveaway and no copies were found", [compared, groups], "good")

    def cards(self, pictures: bool) -> list[Card]:
        measured = [self._giveaways(pictures)] if self.found.giveaways and not self.notable else []
        return self.problems(pictures) + measured

    def problems(self, pictures: bool) -> list[Card]:
        cards = [self._giveaways(pictures)] if self.notable else []
        cards += [self._duplicates(pictures)] if self.found.duplicates else []
        cards += [self._shared_groups()] if self.found.shared_groups else []
        return [self._flattery(), *cards] if self.leaked else cards

    def _flattery(self) -> Card:
        assert self.accuracy_with
        verb = "leaks" if self.leaked == 1 else "leak"
        title = f"{self.leaked:,} of the {self.accuracy_with.images:,} checked images {verb} from the training images"
        if not self.accuracy_without:
            return Card(title, ["No other image is left to judge the classifier by."], "bad")
        meters = [("With them", self.accuracy_with.value), ("Without them", self.accuracy_without.value)]
        figures = f"Accuracy is {rounded(meters[0][1])} with them, and {rounded(meters[1][1])} without them."
        return Card(title, [f"{figures} Requirements are judged without them."], "bad", meters)

    def _giveaways(self, pictures: bool) -> Card:
        giveaways = self.found.giveaways
        table = [("Source", "Balanced accuracy", "95% interval", "Chance")]
        table += [
            (_words(one), rounded(one.balanced_accuracy), percents(one.interval), rounded(one.chance))
            for one in giveaways
        ]
        lines = [
            f"A simple model was given one thing at a time, and cross-validated on {giveaways[0].images:,} images."
        ]
        strips = [Strip("The mean image of each class", self._mean_images())] if pictures else []
        if not self.notable:
            return Card("Nothing that should not matter tells the class well", lines, strips=strips, table=[*table])
        first = self.notable[0]
        title = f"The class can be predicted from {_words(first)} alone: {rounded(first.balanced_accuracy)} right"
        title += f", where chance is {rounded(first.chance)}"
        if first.chance < 0.5:
            lines.append(f"It tells {quoted(first.class_name)} best from the rest: {rounded(first.class_accuracy)}.")
        lines.append(
            "Unless that is fair evidence for your classes, a classifier can learn it and still pass a test on these "
            "data. Add images in which it does not go with the class, and test on images from elsewhere."
        )
        return Card(title, lines, "doubt", strips=strips, table=[*table])

    def _duplicates(self, pictures: bool) -> Card:
        found = self.found.duplicates
        across = sum(len(set(one.splits)) > 1 for one in found)
        torn = sum(len(set(one.classes) - {None}) > 1 for one in found)
        lines = [f"In more than one split: {across:,}. In more than one class: {torn:,}."]
        lines.append("Resized, recompressed and mirrored copies count. Keep one of each: duplicates.csv lists them.")
        strips = []
        for one in found[:MOST_SHOWN] if pictures else []:
            captions = [", ".join(filter(None, pair)) for pair in zip(one.splits, one.classes, strict=True)]
            tiles = [ImageOps.contain(self.listing.image(row), (TILE, TILE)) for row in one.rows[:MOST_SHOWN]]
            names = listing((Path(image).name for image in one.images), 3)
            strips.append(Strip(names, list(zip(tiles, captions, strict=False))))
        verb = "appears" if len(found) == 1 else "appear"
        return Card(f"{counted(len(found), 'picture')} {verb} more than once", lines, "bad", strips=strips)

    def _shared_groups(self) -> Card:
        found = self.found.shared_groups
        column = quoted(found[0].column)
        lines = [
            f"They are {listing((one.group for one in found), 5)}. A classifier can know a test image by another of "
            f"its group, so split the data by {column}."
        ]
        verb = "is" if len(found) == 1 else "are"
        return Card(f"{counted(len(found), 'value')} of {column} {verb} in more than one split", lines, "bad")

    def _mean_images(self) -> list[tuple[Image.Image, str]]:
        rows = np.array(self.found.sample)
        classes = self.listing.classes[rows]
        means = []
        for name in list(dict.fromkeys([one.class_name for one in self.notable] + sorted(set(classes))))[:MOST_CLASSES]:
            images = [self.listing.image(row) for row in rows[classes == name][:MEAN_OF].tolist()]
            mean = np.mean([np.asarray(image.convert("RGB").resize((TILE, TILE))) for image in images], 0)
            means.append((Image.fromarray(mean.round().astype(np.uint8)), name))
        return means


def _words(giveaway: Giveaway) -> str:
    return SOURCES.get(giveaway.source) or f"the column {quoted(giveaway.source.removeprefix(COLUMN))}"
