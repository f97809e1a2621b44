"""The kinds of feature that a set of cells holds: spherical k-means, with the number of clusters left to the data."""

import torch
import torch.nn.functional as F
from torch import Tensor

ROUNDS = 12


def find_centres(cells: Tensor, most: int, least: int, least_gain: float, random: torch.Generator) -> Tensor:
    """The centres (K, D) of `cells` (N, D). Both have length 1.

    Starting from `most` and merging makes the result depend little on the first centres. Merging goes on down to
    `least` clusters, while a merge loses under `least_gain` of the cells' variance.
    """
    sums, counts = _totals(cells, _settle(cells, _spread_centres(cells, most, random)))
    limit = least_gain * max(float(cells.var(0).sum()), 1e-6) * len(cells)
    return _settle(cells, F.normalize(_merge(sums, counts, least, limit)))


def _spread_centres(cells: Tensor, count: int, random: torch.Generator) -> Tensor:
    """k-means++: each centre is drawn far from those before, which gives a rare, odd feature one of its own."""
    chosen = []
    distance = torch.ones(len(cells))
    for _ in range(count):
        chosen.append(int(torch.multinomial(distance.square() + 1e-12, 1, generator=random)))
        distance = torch.minimum(distance, (1 - cells @ cells[chosen[-1]]).clamp_min(0))
    return cells[chosen]


def _settle(cells: Tensor, centres: Tensor) -> Tensor:
    """Lloyd's rounds."""
    for _ in range(ROUNDS):
        centres = F.normalize(_totals(cells, centres)[0])
    return centres


def _totals(cells: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The sum (K, D) and count (K,) of the cells nearest each centre, itself included so that none is empty."""
    members = (cells @ centres.T).argmax(1)
    return centres.index_add(0, members, cells), members.bincount(minlength=len(centres)) + 1.0


def _merge(sums: Tensor, counts: Tensor, least: int, limit: float) -> Tensor:
    """Ward's method on clusters' `sums` (K, D) and `counts` (K,): join the pair whose parting explains least."""
    while len(counts) > least:
        means = sums / counts[:, None]
        sizes = counts[:, None] * counts / (counts[:, None] + counts)
        loss = (sizes * torch.cdist(means, means).square()).fill_diagonal_(torch.inf)
        kept, merged = divmod(int(loss.argmin()), len(counts))
        if loss[kept, merged] > limit:
            break
        sums[kept] += sums[merged]
        counts[kept] += counts[merged]
        others = torch.arange(len(counts)) != merged
        sums = sums[others]
        counts = counts[others]
    return sums
