"""What f and g make of each image of a set, small enough to keep."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.interpreter.model import Reading
from flint_cli.run.scan import Readings


@dataclass(frozen=True)
class Readout:
    """A row for each of some images of a set, at `indices` (N,).

    `labels`, f's `predicted` class and its `probability`, and g's `interpreted` class are (N,).
    `activations` (N, J) is Φ.
    """

    indices: Tensor
    labels: Tensor
    predicted: Tensor
    probability: Tensor
    interpreted: Tensor
    activations: Tensor

    def __len__(self) -> int:
        return len(self.indices)


class Collector:
    """Builds the Readout of the `wanted` (N,) images while readings pass through on their way elsewhere."""

    def __init__(self, labels: Tensor, wanted: Tensor | None = None):
        self.labels = labels.cpu()
        self.wanted = torch.ones(len(labels), dtype=torch.bool) if wanted is None else wanted
        self.rows: list[list[Tensor]] = []

    def watching(self, readings: Readings) -> Iterator[tuple[Tensor, Reading]]:
        for indices, reading in readings:
            probability, predicted = reading.logits.softmax(1).max(1)
            columns = [indices, self.labels[indices], predicted, probability, reading.scores.argmax(1)]
            columns.append(reading.attributes.values)
            self.rows.append([column.cpu()[self.wanted[indices]] for column in columns])
            yield indices, reading

    def readout(self) -> Readout:
        return Readout(*(torch.cat(column) for column in zip(*self.rows, strict=True)))


def collect(readings: Readings, labels: Tensor) -> Readout:
    """The Readout of a whole set, whose `labels` are (N,)."""
    collector = Collector(labels)
    for _ in collector.watching(readings):
        pass
    return collector.readout()
