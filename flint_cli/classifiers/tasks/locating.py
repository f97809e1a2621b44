"""What detectors and segmenters share: a score for each class is pooled from the things that they find."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

# The probability of a class of which nothing is found, and how near to 1 any may come.
FLOOR = 1e-6


@dataclass(frozen=True)
class Layout:
    """How an output is arranged and activated, by a `name` that `model.layout` takes. It has `width` classes."""

    name: str
    width: int


@dataclass(frozen=True)
class Found:
    """A thing of the model's class `output`. Its `box` is left, top, right and bottom, as fractions of the input.

    A segmenter's has a `mask` (h, w) too.
    """

    output: int
    probability: float
    box: list[float]
    mask: Tensor | None = None


def main_tensor(output: Any) -> Tensor | None:
    """The first tensor in what a model returns."""
    if isinstance(output, Mapping):
        output = next((output[key] for key in ("logits", "out") if key in output), list(output.values()))
    if isinstance(output, tuple | list):
        return main_tensor(output[0]) if output else None
    return output if isinstance(output, Tensor) else None


def is_background(name: str) -> bool:
    return name.strip("_ ").casefold() in ("background", "n/a", "no object", "unlabeled")
