"""What f and g make of each image of a set, small enough to keep."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.interpreter.model import Reading
from flint_cli.interpreter.regions import resize_grid
from flint_cli.run.scan import Readings

MOST_IMAGES = 20_000
MOST_VALUES = 10_000_000
MOST_CELLS_A_SIDE = 16


@dataclass(frozen=True)
class Readout:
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

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Tensor) -> "Readout":
        return Readout(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def classes(self) -> Tensor:
        """Each image's label (N,), or f's class where it has none."""
        return torch.where(self.labels >= 0, self.labels, self.predicted)

    @cached_property
    def is_finite(self) -> Tensor:
        """Which images (N,) gave numbers, and not NaN."""
        return self.probability.isfinite() & self.activations.isfinite().all(1)

    def level(self, attributes: list[int]) -> Tensor:
        """The summed activation (N,) of `attributes`."""
        return self.activations[:, attributes].sum(1)

    def cells(self, attributes: list[int], rows: Tensor) -> Tensor:
        """The strength (n, h, w) of the cells that `attributes` win in the images at `rows` (n,), and 0 elsewhere."""
        won = torch.isin(self.winners[rows].long(), torch.tensor(attributes, dtype=torch.long))
        return self.strengths[rows].float() * won


class Collector:
    """Builds the Readout of the `wanted` (N,) images while readings pass through on their way elsewhere."""

    def __init__(self, labels: Tensor, wanted: Tensor | None = None):
        self.labels = labels.cpu()
        self.wanted = torch.ones(len(labels), dtype=torch.bool) if wanted is None else wanted
        self.rows: list[list[Tensor]] = []

    def add(self, indices: Tensor, reading: Reading) -> None:
        probability, predicted = reading.logits.softmax(1).max(1)
        columns = [indices, self.labels[indices], predicted, probability, reading.scores.argmax(1)]
        columns += [reading.attributes.values, *_strongest(reading)]
        self.rows.append([column.cpu()[self.wanted[indices]] for column in columns])

    def watching(self, readings: Readings) -> Iterator[tuple[Tensor, Reading]]:
        for indices, reading in readings:
            self.add(indices, reading)
            yield indices, reading

    def readout(self) -> Readout:
        return Readout(*(torch.cat(column) for column in zip(*self.rows, strict=True)))


def collect(readings: Readings, labels: Tensor) -> Readout:
    """The Readout of a whole set, whose `labels` are (N,)."""
    collector = Collector(labels)
    for indices, reading in readings:
        collector.add(indices, reading)
    return collector.readout()


def kept_images(count: int, attributes: int, seed: int) -> Tensor:
    """Which of `count` images (count,) a run keeps the Readout of."""
    kept = torch.zeros(count, dtype=torch.bool)
    kept[sample_indices(count, min(MOST_IMAGES, MOST_VALUES // attributes), seed)] = True
    return kept


def _strongest(reading: Reading) -> tuple[Tensor, Tensor]:
    maps = reading.attributes.maps
    if maps is None:
        maps = torch.zeros(len(reading.logits), 0, 0, 1)
    grid = (min(maps.shape[1], MOST_CELLS_A_SIDE), min(maps.shape[2], MOST_CELLS_A_SIDE))
    strengths, winners = resize_grid(maps, grid).max(3)
    return winners.short(), strengths.half()
