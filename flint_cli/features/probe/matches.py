"""The result of searching images for a thing."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Matches:
    """How well the thing fits the images at `rows` (n,): as a whole (n,), and in each of their `cells` (n, h, w)."""

    rows: Tensor
    fit: Tensor
    cells: Tensor
