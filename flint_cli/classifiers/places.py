"""Where in the image a layer's cells lie, by their responses to stripes, and how well a grid agrees with that."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# The first, coarse measure has so many stripes each way.
BANDS = 8
# Every so many rows of a fine grid are tried at once, and the bands tell them apart.
COMB = 16
LONGEST_SIDE = COMB * BANDS
# An order is taken only if this share of the cells lies nearer its own row and column than the next.
IN_LINE = 0.98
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
        down = _centre_and_spread(_shares(responses[:rows]))
        across = _centre_and_spread(_shares(responses[rows:]))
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


def _shares(responses: Tensor) -> Tensor:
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


def bands(count: int, length: int) -> Tensor:
    """`count` even bands along a side of `length` pixels, as weights (count, length)."""
    band_of_pixel = ((torch.arange(length) + 0.5) * count / length).long()
    return F.one_hot(band_of_pixel, count).T.float()


def stripes(cells: int, length: int) -> Tensor:
    """Stripes (n, length) that tell apart `cells` rows of a grid: one each, or combs followed by bands."""
    own = bands(cells, length)
    if cells <= COMB:
        return own
    combs = torch.stack([own[start::COMB].sum(0) for start in range(COMB)])
    return torch.cat([combs, bands(BANDS, length)])


def sorted_grid(down: Tensor, across: Tensor, size: tuple[int, int]) -> np.ndarray | None:
    """Each place's token (rows, columns), from responses (n, tokens) to `stripes` down and across the image.

    Tokens beyond the grid's size are those that answer least to one spot. None if the rest form no clear rows.
    """
    heights, peaks_down = _positions(down, size[0])
    widths, peaks_across = _positions(across, size[1])
    kept = np.argsort(-np.minimum(peaks_down, peaks_across))[: size[0] * size[1]]
    rows = kept[np.argsort(heights[kept])].reshape(size)
    grid = np.take_along_axis(rows, np.argsort(widths[rows], 1), 1)
    return grid if _are_in_line(heights[grid]) and _are_in_line(widths[grid].T) else None


def _positions(responses: Tensor, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's row (tokens,), as a fraction since patches may overlap, and its share of response there."""
    in_row = _shares(responses[:COMB]).nan_to_num()[torch.arange(cells) % COMB]
    support = in_row
    if cells > COMB:
        support = in_row + bands(BANDS, cells).T.double() @ _shares(responses[COMB:]).nan_to_num()
    strongest = support.argmax(0)
    steps = torch.tensor([-1, 0, 1])[:, None]
    near = F.pad(in_row, (0, 0, 1, 1)).gather(0, strongest + 1 + steps)
    peaks = near.sum(0)
    positions = strongest + (near * steps).sum(0) / peaks.clamp_min(1e-12)
    return positions.numpy(), near[1].numpy()


def _are_in_line(positions: np.ndarray) -> bool:
    """Whether `positions` (lines, cells) are alike within each line, and step on from one line to the next."""
    lines = np.median(positions, 1)
    near_own_line = np.abs(positions - lines[:, None]) < 0.5
    return bool(near_own_line.mean() >= IN_LINE and (np.diff(lines) > 0.25).all())
