"""How well a score tells the images that have a factor from those that lack it, among images of one class."""

import numpy as np
from scipy import stats

from flint_cli.experiment import FEWEST_IMAGES, Estimate


def stratified_auc(
    scores: np.ndarray, has: np.ndarray, strata: np.ndarray, groups: np.ndarray, alpha: float
) -> Estimate | None:
    """The chance that an image which `has` (N,) the factor outscores one of its stratum that lacks it.

    Strata are weighted as in van Elteren's test. The variance is DeLong's, summed over `groups` (N,), and no less than
    chance alone would give. None if too few images have a partner to be compared with.
    """
    influence = np.zeros(len(scores))
    total = weights = by_chance = 0.0
    compared = np.zeros(2, int)
    for stratum in np.unique(strata):
        ones, zeros = (np.flatnonzero((strata == stratum) & (has == side)) for side in (True, False))
        if not len(ones) or not len(zeros):
            continue
        ranks = stats.rankdata(scores[np.concatenate([ones, zeros])])
        above = (ranks[: len(ones)] - stats.rankdata(scores[ones])) / len(zeros)
        below = 1 - (ranks[len(ones) :] - stats.rankdata(scores[zeros])) / len(ones)
        weight = len(ones) * len(zeros) / (len(ranks) + 1)
        influence[ones] = weight * (above - above.mean()) / len(ones)
        influence[zeros] = weight * (below - below.mean()) / len(zeros)
        total += weight * above.mean()
        weights += weight
        by_chance += weight / 12
        compared += len(ones), len(zeros)
    if compared.min() < FEWEST_IMAGES:
        return None
    variance = max(np.square(np.bincount(groups, influence)).sum(), by_chance)
    half = float(stats.norm.isf(alpha / 2) * variance**0.5 / weights)
    value = float(total / weights)
    return Estimate(value, max(value - half, 0), min(value + half, 1))
