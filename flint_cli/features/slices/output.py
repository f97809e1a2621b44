"""Slices, mistakes and shifts as JSON, CSV and pictures."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.features.evaluate import Recall, Shift, failing_classes, failing_sentence, other_failures, recalls_in
from flint_cli.features.slices.mistakes import ClassMistakes, Mistake
from flint_cli.features.slices.search import Slice, SmallSlice
from flint_cli.features.slices.words import slice_sentence, small_slice_sentence
from flint_cli.output.base import Output, names_of, with_name
from flint_cli.output.cards import Card, Strip, draw_cards
from flint_cli.output.pictures.drawing import matrix, page, save_picture
from flint_cli.output.pictures.tiles import tile
from flint_cli.output.plain_words import NO_THUMBNAILS
from flint_cli.run.cache import Provenance
from flint_cli.run.run import Run
from flint_cli.support.files import Json, write_csv, write_json

ERROR_COLUMNS = ("image", "label", "predicted", "probability", "attributes", "interpreter_agrees", "slices")
DRAWN_SLICES = 6
DRAWN_MEMBERS = 6
DRAWN_CLASSES = 30
CELL = 44


@dataclass(frozen=True, eq=False, repr=False)
class Slices(Output):
    """`members` has each slice's indices (n,) in `images`, and `confusion` (C, C) counts true by predicted classes.

    `shifts` is None where the training images are not known, or are these. `small` has at most one slice of a class.
    `firing` (C, J) is the share of each class's images that have each attribute.
    """

    run: Run
    provenance: Provenance
    images: ImageSet
    labelled: int
    slices: list[Slice]
    members: list[Tensor]
    mistakes: list[Mistake]
    confusion: Tensor
    shifts: list[Shift] | None
    small: list[SmallSlice]
    by_class: list[ClassMistakes]
    firing: Tensor

    @property
    def unit(self) -> str:
        """What `labelled` counts."""
        return "images" if self.run.task.has_one_answer else "classes that an image has or is given"

    @property
    def failing(self) -> list[Recall]:
        return failing_classes(recalls_in(self.confusion[: len(self.run.classes)], self.run.classes))

    def to_dict(self) -> Json:
        return {
            "run": str(self.run.path),
            "images": len(self.images),
            "accuracy": 1 - len(self.mistakes) / self.labelled if self.labelled else None,
            "mistakes": len(self.mistakes),
            "failing_classes": [row.to_dict() for row in self.failing],
            "slices": self.rows(),
            "small_slices": self.small_rows(),
            "mistakes_by_class": [found.to_dict() for found in self.by_class],
            "shifts": None if self.shifts is None else [with_name(self.run, shift) for shift in self.shifts],
            "provenance": self.provenance.to_dict(),
        }

    def rows(self) -> list[Json]:
        return [
            found.to_dict() | names_of(self.run, found.attributes) | {"sentence": slice_sentence(self.run, found)}
            for found in self.slices
        ]

    def small_rows(self) -> list[Json]:
        return [found.to_dict() | {"sentence": small_slice_sentence(self.run, found)} for found in self.small]

    def picture(self) -> Image.Image:
        wrong = {(one.index, one.label): f"predicted {one.predicted}" for one in self.mistakes}
        cards = []
        for found, members in zip(self.slices[:DRAWN_SLICES], self.members, strict=False):
            shown = members[sample_indices(len(members), DRAWN_MEMBERS, 0)]
            captions = [wrong.get((index, found.class_name), "right") for index in shown.tolist()]
            tiles = map(tile, self.images.pixels(shown) if self.run.recipe.thumbnails else ())
            title = f"{found.slice}. {slice_sentence(self.run, found)}"
            cards.append(Card(title, [], strips=[Strip("Some at random", list(zip(tiles, captions, strict=False)))]))
        return draw_cards(self.verdict(), "" if self.run.recipe.thumbnails else NO_THUMBNAILS, cards)

    def verdict(self) -> str:
        if not self.labelled:
            return "Mistakes were not measured: these images have no labels."
        subject = "The classifier"
        if failing := self.failing:
            subject = " ".join(filter(None, [failing_sentence(failing), other_failures(failing), "In all, it"]))
        wrong = f"{subject} gets {len(self.mistakes):,} of {self.labelled:,} {self.unit} wrong"
        if self.slices:
            return f"{wrong}. These slices do worse than the rest of their class:"
        return f"{wrong}, and no slice does clearly worse than its class." if self.mistakes else f"{wrong}."

    def write(self, folder: Path) -> Json:
        classes = self.run.answers
        counts = ([name, *row] for name, row in zip(classes, self.confusion.tolist(), strict=True))
        numbered = enumerate(self.members, 1)
        members = ([number, self.images.samples.name(index)] for number, own in numbered for index in own.tolist())
        paths = {
            "picture": save_picture(folder / "slices.png", self.picture()),
            "members": write_csv(folder / "members.csv", ("slice", "image"), members),
            "errors": write_csv(folder / "errors.csv", ERROR_COLUMNS, self._errors()),
            "confusion": write_csv(folder / "confusion.csv", ("label", *classes), counts),
            "confusion_picture": save_picture(folder / "confusion.png", confusion_picture(self.confusion, classes)),
        }
        files = {key: str(path) for key, path in paths.items()}
        write_json(folder / "slices.json", self.to_dict() | files)
        return files

    def _errors(self) -> Iterator[list[object]]:
        within = defaultdict(list)
        for found, members in zip(self.slices, self.members, strict=True):
            for index in members.tolist():
                within[index, found.class_name].append(str(found.slice))
        for wrong in self.mistakes:
            labels = "; ".join(self.run.label(attribute) for attribute in wrong.attributes)
            numbers = " ".join(within[wrong.index, wrong.label])
            yield [wrong.image, wrong.label, wrong.predicted, wrong.probability, labels, wrong.agrees, numbers]


def confusion_picture(counts: Tensor, classes: list[str]) -> Image.Image:
    """Draw `counts` (C, C), of true by predicted classes."""
    explanation = "Rows are true classes and columns predicted ones. Orange is a mistake, darker for more of its row."
    wrong = counts.clone().fill_diagonal_(0)
    shown = (wrong.sum(0) + wrong.sum(1)).argsort(descending=True, stable=True)[:DRAWN_CLASSES].sort().values
    if len(shown) < len(classes):
        explanation += f" These are the {len(shown)} classes with most mistakes; confusion.csv has all."
    shares = counts / counts.sum(1, keepdim=True).clamp_min(1)
    tints = torch.where(wrong > 0, shares.sqrt(), -0.35 * shares)[shown][:, shown]
    names = [classes[c] for c in shown.tolist()]
    words = [[str(count) for count in line] for line in counts[shown][:, shown].tolist()]
    return page("Which classes are taken for which", explanation, [matrix(tints, words, names, names, CELL)])
