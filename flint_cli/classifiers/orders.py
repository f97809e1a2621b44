"""The order of tokens that a model has shuffled, from their responses to stripes one cell wide."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.classifiers.places import shares
from flint_cli.classifiers.probing import BANDS, bands

# Every so many rows of a fine grid are tried at once, and the bands tell them apart.
COMB = 16
LONGEST_SIDE = COMB * BANDS
# An order is taken only if this share of the cells lies nearer its own row and column than the next.
IN_LINE = 0.98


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
    in_row = shares(responses[:COMB]).nan_to_num()[torch.arange(cells) % COMB]
    support = in_row
    if cells > COMB:
        support = in_row + bands(BANDS, cells).T.double() @ shares(responses[COMB:]).nan_to_num()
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
