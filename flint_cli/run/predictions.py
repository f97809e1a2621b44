"""What f and g make of each image of a set, small enough to keep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import UNLABELLED, sample_indices
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.interpreter.regions import resize_grid
from flint_cli.support.errors import InputError, listing

MOST_IMAGES = 20_000
# Enough for 50,000 images and 2,000 attributes.
MOST_VALUES = 120_000_000
MOST_CELLS_A_SIDE = 16


@dataclass(frozen=True)
class Predictions:
    """A row for each of some images of a set, at `indices` (N,).

    `labels`, f's `predicted` class and its `probability`, and g's `interpreted` class are (N,).
    `activations` (N, J) is Φ. `winners` (N, h, w) is each cell's strongest attribute, and `strengths` its map there;
    without maps their grid is empty.

    Where an image can have several classes it has no label, its `predicted` class is the foremost, and the class C
    stands for none. `truth` (N, C) then has 1, 0 or −1 for each class, and f's `chances` and g's `echoes` are (N, C).
    """

    indices: Tensor
    labels: Tensor
    predicted: Tensor
    probability: Tensor
    interpreted: Tensor
    activations: Tensor
    winners: Tensor
    strengths: Tensor
    truth: Tensor = field(default_factory=lambda: torch.empty(0, 0, dtype=torch.int8))
    chances: Tensor = field(default_factory=lambda: torch.empty(0, 0))
    echoes: Tensor = field(default_factory=lambda: torch.empty(0, 0))

    def __post_init__(self) -> None:
        for name in ("truth", "chances", "echoes"):
            if not getattr(self, name).shape[1]:
                object.__setattr__(self, name, getattr(self, name).new_empty(len(self.indices), 0))

    @classmethod
    def of(cls, indices: Tensor, targets: Tensor, reading: Reading) -> "Predictions":
        """Of a batch, with its `indices` (n,), and `targets` (n,) or (n, C)."""
        task = reading.task
        chances = task.chances(reading.logits)
        predicted = task.foremost(reading.logits)
        # g agrees if it gives f's foremost answer too, whatever else it gives.
        is_echoed = F.pad(task.says(reading.scores), (0, 1)).gather(1, predicted[:, None])[:, 0]
        interpreted = predicted.where(is_echoed, task.foremost(reading.scores))
        labels = targets if targets.ndim == 1 else torch.full_like(predicted, UNLABELLED)
        columns = [indices, labels, predicted, chances.amax(1), interpreted]
        columns += [reading.attributes.values, *_strongest(reading)]
        if not task.has_one_answer:
            truth = targets if targets.ndim == 2 else torch.full_like(chances, UNLABELLED, dtype=torch.int8)
            columns += [truth, chances, task.chances(reading.scores)]
        return cls(*(column.to("cpu", copy=True) for column in columns))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Tensor) -> "Predictions":
        return Predictions(*(getattr(self, column.name)[rows] for column in fields(self)))

    def in_order(self) -> "Predictions":
        return self[self.indices.argsort()]

    @cached_property
    def classes(self) -> Tensor:
        """Each image's label (N,), or f's class where it has none."""
        return torch.where(self.labels >= 0, self.labels, self.predicted)

    @property
    def has_several(self) -> bool:
        """Whether an image can have several classes."""
        return bool(self.truth.shape[1])

    @property
    def is_labelled(self) -> Tensor:
        """Of which images (N,) any class is known."""
        return (self.labels >= 0) | (self.truth >= 0).any(1)

    def answers(self, classes: int) -> Tensor:
        """Which classes (N, C) f gives each image."""
        return self.chances > 0.5 if self.has_several else F.one_hot(self.predicted, classes).bool()

    def interpretations(self, classes: int) -> Tensor:
        """Which classes (N, C) g gives each image."""
        return self.echoes > 0.5 if self.has_several else F.one_hot(self.interpreted, classes).bool()

    def members(self, classes: int) -> Tensor:
        """Which classes (N, C) each image has: by its labels, and where those are unknown by f."""
        if self.has_several:
            return torch.where(self.truth >= 0, self.truth > 0, self.answers(classes))
        return F.one_hot(self.classes, classes).bool()

    def commonest(self, by_answers: bool = False) -> int:
        """The class that most of the images have, or are given."""
        if self.has_several:
            columns = self.answers if by_answers else self.members
            return int(columns(self.truth.shape[1]).sum(0).argmax())
        return int((self.predicted if by_answers else self.classes).mode().values)

    def about(self, c: int) -> "Predictions":
        """With one label and one answer for each image, as far as they bear on the class `c`: it, or another."""
        if not self.has_several:
            return self
        return self._single(torch.arange(len(self)), torch.full_like(self.predicted, c))

    def cases(self, also: Tensor | None = None) -> "Predictions":
        """A row for each thing that can be right or wrong, with one label and one answer.

        Where an image can have several classes, that is each known class that it has or is given, or is `also` (N, C)
        asked about. The class C stands for its absence.
        """
        if not self.has_several:
            return self
        rows, classes = self.case_mask(also).nonzero().T
        return self._single(rows, classes)

    def case_mask(self, also: Tensor | None = None) -> Tensor:
        """Which images and classes (N, C) are the `cases`."""
        said = self.chances > 0.5 if also is None else (self.chances > 0.5) | also
        return (self.truth > 0) | ((self.truth == 0) & said)

    def _single(self, rows: Tensor, classes: Tensor) -> "Predictions":
        nothing = self.truth.shape[1]
        truth, chances, echoes = (column[rows, classes] for column in (self.truth, self.chances, self.echoes))
        return Predictions(
            indices=self.indices[rows],
            labels=classes.where(truth > 0, nothing).where(truth >= 0, UNLABELLED),
            predicted=classes.where(chances > 0.5, nothing),
            probability=chances.maximum(1 - chances),
            interpreted=classes.where(echoes > 0.5, nothing),
            activations=self.activations if rows.equal(torch.arange(len(self))) else self.activations[rows],
            winners=self.winners[rows],
            strengths=self.strengths[rows],
        )

    def level(self, attributes: list[int]) -> Tensor:
        """The summed activation (N,) of `attributes`."""
        return self.activations[:, attributes].sum(1)

    def cells(self, attributes: list[int], rows: Tensor) -> Tensor:
        """The strength (n, h, w) of the cells that `attributes` win in the images at `rows` (n,), and 0 elsewhere."""
        won = torch.isin(self.winners[rows].long(), torch.tensor(attributes, dtype=torch.long))
        return self.strengths[rows].float() * won


class Collector:
    """Keeps a seeded sample of the `count` images that pass through: `most`, or as many as memory allows."""

    def __init__(self, count: int, attributes: int, seed: int, most: int | None = None):
        fitting = MOST_VALUES // (attributes + MOST_CELLS_A_SIDE**2)
        self.wanted = torch.zeros(count, dtype=torch.bool)
        self.wanted[sample_indices(count, min(most or count, fitting), seed)] = True
        self.passed = 0
        self.parts: list[Predictions] = []

    def add(self, part: Predictions) -> None:
        self.parts.append(part[self.wanted[self.passed : self.passed + len(part)]])
        self.passed += len(part)

    def watching(self, parts: Iterable[Predictions]) -> Iterator[Predictions]:
        for part in parts:
            self.add(part)
            yield part

    def predictions(self) -> Predictions:
        return joined(self.parts).in_order()


def read_images(model: Flint, images: ImageSet, description: str) -> Iterable[Predictions]:
    """Predictions for each batch."""

    @torch.no_grad()
    def read(indices: Tensor, pixels: Tensor) -> Predictions:
        reading = model(pixels)
        check_finite(reading.is_finite, indices, images)
        return Predictions.of(indices, images.targets[indices], reading)

    return images.mapped(read, description)


def check_finite(is_finite: Tensor, indices: Tensor, images: ImageSet) -> None:
    """Stop unless each of the images at `indices` (N,) `is_finite` (N,). Figures on the rest would flatter."""
    if names := [images.samples.name(index) for index in indices[~is_finite.cpu()].tolist()]:
        raise InputError(
            f"The model's outputs are not finite (NaN or infinite) for images such as {listing(names, 5)}. "
            "No figure is given without them. Mend the model or its preprocessing, or remove those images."
        )


def joined(parts: Iterable[Predictions]) -> Predictions:
    rows = [[getattr(part, column.name) for column in fields(Predictions)] for part in parts]
    return Predictions(*(torch.cat(column) for column in zip(*rows, strict=True)))


def renumbered(part: Predictions, indices: Tensor) -> Predictions:
    """`part`, read from the subset of a set at `indices` (N,), with the whole set's numbers."""
    return replace(part, indices=indices[part.indices])


def _strongest(reading: Reading) -> tuple[Tensor, Tensor]:
    maps = reading.attributes.maps
    if maps is None:
        maps = torch.zeros(len(reading.logits), 0, 0, 1)
    grid = (min(maps.shape[1], MOST_CELLS_A_SIDE), min(maps.shape[2], MOST_CELLS_A_SIDE))
    strengths, winners = resize_grid(maps, grid).max(3)
    return winners.short(), strengths.half()
