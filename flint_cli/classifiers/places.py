"""Where in the image a layer's cells lie, by their responses to stripes, and how well a grid agrees with that."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# A cell is sharp if its response is spread at most this widely, as a share of an even spread's variance.
SHARP_SPREAD = 0.35


@dataclass(frozen=True)
class Places:
    """`centres` (2, cells) are shares of the image's height and width, and NaN for a cell that never moved.

    `spreads` (cells,) is near 0 for a cell that answers to one spot, and near 1 for one that answers to all alike.
    """

    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, responses: Tensor, rows: int) -> "Places":
        """From responses (stripes, cells) to `rows` even bands from the top, then to even bands from the left."""
        down = _centre_and_spread(shares(responses[:rows]))
        across = _centre_and_spread(shares(responses[rows:]))
        return cls(np.stack([down[0], across[0]]), np.maximum(down[1], across[1]))

    @property
    def sharpness(self) -> float:
        """The share of cells that answer to one spot."""
        return float((self.spreads < SHARP_SPREAD).mean())

    @property
    def is_silent(self) -> bool:
        """Whether too few cells moved to tell anything, as behind a weight of zero."""
        moved = np.isfinite(self.centres).all(0)
        return bool(moved.sum() < max(len(moved) / 10, 2))

    def agreement(self, grid: np.ndarray) -> float:
        """How well cell `grid[r, c]` lies at row r and column c: the lesser of two correlations, from -1 to 1."""
        wanted = np.indices(grid.shape)
        return min(_correlation(self.centres[side][grid], wanted[side]) for side in (0, 1) if grid.shape[side] > 1)

    def moves_along_every_axis(self, shape: tuple[int, ...]) -> bool:
        """Whether no axis of the cells' `shape` only repeats their places, as attention heads do."""
        centres = np.nan_to_num(self.centres, nan=0.5).reshape(2, *shape)
        for axis in range(len(shape)):
            means = np.moveaxis(centres, axis + 1, 1).reshape(2, shape[axis], -1).mean(2)
            if means.std(1).max() < 0.03:
                return False
        return True


def shares(responses: Tensor) -> Tensor:
    """Responses (stripes, cells) as each cell's share of its own, above what it gives to every stripe alike."""
    energy = responses.double().square()
    energy = energy / energy.sum(0)
    # Some stripes move every cell more than others do, through attention or a pooled gate.
    energy = energy / (energy.nanmean(1, keepdim=True) + 0.01 / len(energy))
    energy = energy - energy.amin(0)
    return energy / energy.sum(0)


def _centre_and_spread(weights: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of `weights` (bands, cells) that sum to 1 for each cell."""
    middles = (torch.arange(len(weights))[:, None] + 0.5) / len(weights)
    centres = (weights * middles).sum(0)
    variances = (weights * (middles - centres).square()).sum(0)
    return centres.numpy(), 12 * variances.numpy()


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Over the entries where `first` is a number."""
    known = np.isfinite(first)
    first = first[known]
    second = second[known]
    if len(first) < 2 or len(first) * first.std() * second.std() <= 1e-9:
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
