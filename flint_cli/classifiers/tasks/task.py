"""What every task provides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """How a model that locates things arranges its output, by a `name` of its task's. It has `width` classes."""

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


class Task:
    """Logits are (N, C) throughout."""

    name: ClassVar[str]
    has_one_answer: ClassVar[bool]
    locates: ClassVar[bool] = False

    def log_chances(self, logits: Tensor) -> Tensor:
        """The log of each class's probability (N, C)."""
        raise NotImplementedError

    def chances(self, logits: Tensor) -> Tensor:
        raise NotImplementedError

    def says(self, logits: Tensor) -> Tensor:
        """Which classes (N, C) are the answer."""
        raise NotImplementedError

    def foremost(self, logits: Tensor) -> Tensor:
        """The likeliest class (N,) that is an answer, or C where none is."""
        return logits.argmax(1).where(self.says(logits).any(1), logits.shape[1])

    def score(self, logits: Tensor, class_index: int) -> Tensor:
        """How strongly each image (N,) is taken for one class, on the scale of log-odds."""
        raise NotImplementedError

    def at_thresholds(self, logits: Tensor, thresholds: dict[int, float]) -> Tensor:
        """Logits moved so that `says` follows the user's thresholds."""
        raise NotImplementedError

    def outcomes(self, logits: Tensor) -> Tensor:
        """The log-probabilities (N, ..., K) of outcomes that exclude each other, along the last axis."""
        raise NotImplementedError

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """What a classifier is trained on, for labels (N,) or a 1, 0 or −1 for each class (N, C)."""
        raise NotImplementedError

    def claims(self, output: Any) -> bool:
        """Whether the shape of a model's `output` shows that this is its task."""
        return False

    def layout(self, output: Any, names: list[str] | None, classes: list[str]) -> Layout:
        """For a task that `locates`. `names` are the model's own for its outputs, and `classes` are the data's."""
        raise NotImplementedError

    def pooled(self, output: Any, layout: Layout) -> Tensor:
        """For a task that `locates`: a logit (N, width) for each class."""
        raise NotImplementedError

    def find(self, output: Any, layout: Layout, size: tuple[int, int]) -> list[list[Found]]:
        """For a task that `locates`: the things in each image of this `size`, the likeliest first."""
        raise NotImplementedError


def main_tensor(output: Any) -> Tensor | None:
    """The first tensor in what a model returns."""
    if isinstance(output, Mapping):
        output = next((output[key] for key in ("logits", "out") if key in output), list(output.values()))
    if isinstance(output, tuple | list):
        return main_tensor(output[0]) if output else None
    return output if isinstance(output, Tensor) else None


def is_background(name: str) -> bool:
    return name.strip("_ ").casefold() in ("background", "n/a", "no object", "unlabeled")
