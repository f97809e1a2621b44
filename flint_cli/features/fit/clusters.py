"""The kinds of feature that a set of cells holds: spherical k-means, with the number of clusters left to the data."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import kmeans_plusplus
from torch import Tensor

ROUNDS = 12
SPLITS = 3
SOFT_ROUNDS = 40
SOFT_SHARPNESS = 25.0


def find_centres(cells: Tensor, most: int, least: int, least_gain: float, random: torch.Generator) -> Tensor:
    """The centres (K, D) of `cells` (N, D). Both have length 1.

    Starting from `most` and merging makes the result depend little on the first centres. Merging goes on down to
    `least` clusters, while a merge loses under `least_gain` of the cells' variance.
    """
    return _merged([cells], [_spread_centres(cells, most, random)], least, least_gain)[0]


def find_group_centres(
    groups: list[Tensor], most: int, least: int, least_gain: float, random: torch.Generator
) -> list[Tensor]:
    """`find_centres` within each of `groups`, for cells of few dimensions. `least` counts all groups' clusters.

    Adding centres and merging again leads out of a poor local optimum, and soft rounds settle the borders between
    clusters. Both make seeds agree better.
    """
    centres = _merged(groups, [_spread_centres(cells, most, random) for cells in groups], least, least_gain)
    for _ in range(SPLITS):
        added = [_spread_centres(cells, len(own) // 2 + 2, random) for cells, own in zip(groups, centres, strict=True)]
        centres = _merged(groups, [torch.cat(pair) for pair in zip(centres, added, strict=True)], least, least_gain)
    return [_settle_softly(cells, own) for cells, own in zip(groups, centres, strict=True)]


def _merged(groups: list[Tensor], centres: list[Tensor], least: int, least_gain: float) -> list[Tensor]:
    """Each group's `centres`, settled, merged within the group, and settled again."""
    totals = [_totals(cells, _settle(cells, own)) for cells, own in zip(groups, centres, strict=True)]
    sums, counts = (torch.cat(part) for part in zip(*totals, strict=True))
    owners = torch.tensor([number for number, own in enumerate(centres) for _ in own])
    every = torch.cat(groups)
    limit = least_gain * max(float(every.var(0).sum()), 1e-6) * len(every)
    sums, owners = _merge(sums, counts, owners, least, limit)
    return [_settle(cells, F.normalize(sums[owners == number])) for number, cells in enumerate(groups)]


def _spread_centres(cells: Tensor, count: int, random: torch.Generator) -> Tensor:
    """k-means++: each centre is drawn far from those before, which gives a rare, odd feature one of its own."""
    seed = int(torch.randint(2**31, (), generator=random))
    # With one trial for each centre it stays a draw. Taking the best of several would favour what is common.
    _, rows = kmeans_plusplus(cells.numpy(), min(count, len(cells)), random_state=seed, n_local_trials=1)
    return cells[rows[np.arange(count) % len(rows)]]


def _settle(cells: Tensor, centres: Tensor) -> Tensor:
    """Lloyd's rounds."""
    for _ in range(ROUNDS):
        centres = F.normalize(_totals(cells, centres)[0])
    return centres


def _settle_softly(cells: Tensor, centres: Tensor) -> Tensor:
    for _ in range(SOFT_ROUNDS):
        centres = F.normalize(centres + (SOFT_SHARPNESS * cells @ centres.T).softmax(1).T @ cells)
    return centres


def _totals(cells: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The sum (K, D) and count (K,) of the cells nearest each centre, itself included so that none is empty."""
    members = (cells @ centres.T).argmax(1)
    return centres.index_add(0, members, cells), members.bincount(minlength=len(centres)) + 1.0


def _merge(sums: Tensor, counts: Tensor, owners: Tensor, least: int, limit: float) -> tuple[Tensor, Tensor]:
    """Ward's method on clusters' `sums` (K, D) and `counts` (K,): join the pair whose parting explains least.

    Only clusters with the same `owners` (K,) are joined. Returns the sums and owners that are left.
    """
    while len(counts) > least:
        means = sums / counts[:, None]
        sizes = counts[:, None] * counts / (counts[:, None] + counts)
        loss = (sizes * torch.cdist(means, means).square()).fill_diagonal_(torch.inf)
        loss[owners[:, None] != owners] = torch.inf
        kept, merged = divmod(int(loss.argmin()), len(counts))
        if loss[kept, merged] > limit:
            break
        sums[kept] += sums[merged]
        counts[kept] += counts[merged]
        others = torch.arange(len(counts)) != merged
        sums = sums[others]
        counts = counts[others]
        owners = owners[others]
    return sums, owners
