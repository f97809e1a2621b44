"""Intervals for paired trials. Trials that share a donor image count for less than independent ones."""

import math
from dataclasses import dataclass

import torch
from scipy import stats
from torch import Tensor

from flint_cli.classifiers.tasks import SINGLE_LABEL, Task
from flint_cli.support.statistics import group_count

ERROR_RATE = 0.05
# No figure is given from fewer images than this.
FEWEST_IMAGES = 10
# A gap that is not this many standard errors wide is no scale to measure by.
CLEAR_GAP = 3


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def interval(self) -> list[float]:
        return [self.low, self.high]

    def clipped(self) -> "Estimate":
        """For a difference of shares or probabilities, which lies between −1 and 1."""
        return Estimate(self.value, max(self.low, -1.0), min(self.high, 1.0))


def paired_difference(
    hits: Tensor, others: Tensor, alpha: float, donors: Tensor | None = None, groups: Tensor | None = None
) -> Estimate:
    """The share of `hits` (N,) that are true less that of `others` (N,), with a 1 − `alpha` interval.

    Only pairs that differ tell anything. The exact intervals of the two ways to differ are combined by the method of
    variance estimates recovery (Newcombe 1998), on a count that is reduced for `donors` (N,) (Korn and Graubard 1998).
    Each of the images' `groups` (N,) counts at most once: where few pairs differ, nothing shows how alike they are.
    """
    differences = hits.double() - others.double()
    count = min(len(hits) / design_effect(differences, donors), group_count(groups) or math.inf)
    gained = exact_share(float((differences > 0).double().mean()), count, alpha)
    lost = exact_share(float((differences < 0).double().mean()), count, alpha)
    # No pair can be both, so the two shares err in opposite directions.
    opposition = math.sqrt(gained.value * lost.value / max((1 - gained.value) * (1 - lost.value), 1e-12))

    def combined(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 + 2 * opposition * first * second)

    value = float(differences.mean())
    below = combined(gained.value - gained.low, lost.high - lost.value)
    above = combined(gained.high - gained.value, lost.value - lost.low)
    return Estimate(value, value - below, value + above).clipped()


def paired_p_value(hits: Tensor, others: Tensor, donors: Tensor) -> float:
    """The chance that `hits` (N,) lead `others` (N,) by this much if neither is likelier: McNemar's exact test."""
    differences = hits.double() - others.double()
    gained, lost = (float((differences == sign).sum()) / design_effect(differences, donors) for sign in (1, -1))
    # The binomial tail, for counts that need not be whole.
    return float(stats.beta.cdf(0.5, gained, lost + 1)) if gained else 1.0


def mean_estimate(values: Tensor, alpha: float, donors: Tensor) -> Estimate:
    """The mean of `values` (N,), with Student's 1 − `alpha` interval over its `donors` (N,)."""
    mean = float(values.mean())
    freedom = len(donors.unique()) - 1
    if not freedom:
        return Estimate(mean, -math.inf, math.inf)
    error = math.sqrt(float(values.var()) / len(values) * design_effect(values, donors))
    half = float(stats.t.ppf(1 - alpha / 2, freedom)) * error
    return Estimate(mean, mean - half, mean + half)


def images_needed(found: Estimate, images: int, limit: float) -> int | None:
    """About how many images would bring the interval under `limit`, if the value stayed. None if no number would."""
    if found.value >= limit:
        return None
    ratio = (found.high - found.value) / (limit - found.value)
    # With no hits at all an interval shrinks with the count, and otherwise with its root.
    return math.ceil(1.1 * images * (ratio**2 if found.value else ratio)) + 1


def exact_share(share: float, count: float, alpha: float) -> Estimate:
    """Clopper and Pearson's interval, for a `count` that need not be whole."""
    hits = share * count
    low = stats.beta.ppf(alpha / 2, hits, count - hits + 1) if share > 0 else 0
    high = stats.beta.ppf(1 - alpha / 2, hits + 1, count - hits) if share < 1 else 1
    return Estimate(share, float(low), float(high))


def design_effect(values: Tensor, donors: Tensor | None) -> float:
    """How many times the variance of the mean of `values` (N,) exceeds that of independent trials. At least 1."""
    if donors is None or not values.var(correction=0):
        return 1.0
    _, groups = donors.unique(return_inverse=True)
    residuals = values.double() - values.mean()
    totals = torch.zeros(int(groups.max()) + 1, dtype=torch.double).index_add_(0, groups, residuals)
    clustered = totals.square().sum() * len(totals) / max(len(totals) - 1, 1)
    independent = residuals.square().sum() * len(values) / (len(values) - 1)
    return max(float(clustered / independent), 1.0)


@dataclass(frozen=True)
class Gap:
    """A class's mean score on its own images less that on the others, with its standard `error`."""

    value: float
    error: float

    def share(self, rise: Estimate, alpha: float) -> Estimate:
        """`rise` as a share of the gap. Its 1 − `alpha` interval also allows for the gap's own error."""
        value = rise.value / self.value
        half = (
            math.hypot(rise.high - rise.value, value * float(stats.norm.ppf(1 - alpha / 2)) * self.error) / self.value
        )
        return Estimate(value, value - half, value + half)


def class_gaps(logits: Tensor, members: Tensor, task: Task = SINGLE_LABEL) -> dict[int, Gap]:
    """The gap of each class that the `logits` (N, C) tell from the rest, on images that are its `members` (N, C)."""
    gaps = {}
    for c in members.any(0).nonzero()[:, 0].tolist():
        scores = task.score(logits, c)
        inside = scores[members[:, c]]
        outside = scores[~members[:, c]]
        if min(len(inside), len(outside)) < 2:
            continue
        error = math.sqrt(inside.var() / len(inside) + outside.var() / len(outside))
        gap = Gap(float(inside.mean() - outside.mean()), error)
        if gap.value > CLEAR_GAP * gap.error:
            gaps[c] = gap
    return gaps
