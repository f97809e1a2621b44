"""What f and g make of each image of a set, small enough to keep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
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
    """

    indices: Tensor
    labels: Tensor
    predicted: Tensor
    probability: Tensor
    interpreted: Tensor
    activations: Tensor
    winners: Tensor
    strengths: Tensor

    @classmethod
    def of(cls, indices: Tensor, labels: Tensor, reading: Reading) -> "Predictions":
        """Of a batch, whose `indices` and `labels` are (n,)."""
        probability, predicted = reading.logits.softmax(1).max(1)
        columns = [indices, labels, predicted, probability, reading.scores.argmax(1)]
        columns += [reading.attributes.values, *_strongest(reading)]
        return cls(*(column.to("cpu", copy=True) for column in columns))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Tensor) -> "Predictions":
        return Predictions(*(getattr(self, field.name)[rows] for field in fields(self)))

    def in_order(self) -> "Predictions":
        return self[self.indices.argsort()]

    @cached_property
    def classes(self) -> Tensor:
        """Each image's label (N,), or f's class where it has none."""
        return torch.where(self.labels >= 0, self.labels, self.predicted)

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
        return Predictions.of(indices, images.labels[indices], reading)

    return images.mapped(read, description)


def check_finite(is_finite: Tensor, indices: Tensor, images: ImageSet) -> None:
    """Stop unless each of the images at `indices` (N,) `is_finite` (N,). Figures on the rest would flatter."""
    if names := [images.samples.name(index) for index in indices[~is_finite.cpu()].tolist()]:
        raise InputError(
            f"The model's outputs are not finite (NaN or infinite) for images such as {listing(names, 5)}. "
            "No figure is given without them. Mend the model or its preprocessing, or remove those images."
        )


def joined(parts: Iterable[Predictions]) -> Predictions:
    rows = [[getattr(part, field.name) for field in fields(Predictions)] for part in parts]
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
