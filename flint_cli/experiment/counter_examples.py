"""The test that needs no edit: real images in which a cue points to one class, and the label to another.

Such images may simply be hard. So a reference, which is a linear model of features that are not the classifier's, is
taught to ignore the cue. Only what the classifier gets wrong beyond the reference counts against it.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor

from flint_cli.experiment.judge import Measurement
from flint_cli.experiment.statistics import ERROR_RATE, Estimate, exact_share

FOLDS = 10
FEWEST_COUNTER_EXAMPLES = 3
# A group is weighted as if it had at least so many images, or one odd image would bend a whole fit.
SMALLEST_WEIGHTED = 10


@dataclass(frozen=True)
class Cases:
    """Labelled images (N,): those that `is_own` class, the classifier's `margin` for it, above 0 where it says so.

    It was not trained on those that are `held_out`. Images of one of the `units` are not independent.
    """

    is_own: Tensor
    margin: Tensor
    held_out: Tensor
    units: Tensor

    def __getitem__(self, rows: Tensor) -> "Cases":
        return Cases(self.is_own[rows], self.margin[rows], self.held_out[rows], self.units[rows])

    def reversed(self) -> "Cases":
        """The same with all the other classes as one's own."""
        return Cases(~self.is_own, -self.margin, self.held_out, self.units)


def correlation(has: Tensor, is_own: Tensor) -> float:
    """The share of a class's images (N,) that have a cue, less that of the others: 0 by chance, and 1 at most."""
    if is_own.all() or not is_own.any():
        return 0.0
    return float(has[is_own].double().mean() - has[~is_own].double().mean())


def even_weights(*kinds: Tensor) -> Tensor:
    """Weights (N,) by which each combination of the `kinds`, each (N,) and true or false, counts alike."""
    groups = torch.stack([kind.long() * 2**place for place, kind in enumerate(kinds)]).sum(0)
    return 1 / groups.bincount()[groups].clamp_min(SMALLEST_WEIGHTED).double()


def cross_fitted(features: Tensor, is_own: Tensor, weights: Tensor, units: Tensor, penalty: float) -> Tensor:
    """Each image's score (N,) from a ridge regression of `features` (N, D) that saw none of its unit.

    It fits 1 to the class and −1 to the others. Images whose weight is 0 are in no fit.
    """
    inputs = F.pad(features.double(), (0, 1), value=1)
    weighted = inputs * (weights / weights[weights > 0].mean())[:, None]
    targets = 2 * is_own.double() - 1
    folds = units.unique(return_inverse=True)[1] % FOLDS
    members = [folds == fold for fold in range(FOLDS)]
    products = torch.stack([weighted[own].T @ inputs[own] for own in members])
    sums = torch.stack([weighted[own].T @ targets[own] for own in members])
    penalties = torch.tensor([penalty] * features.shape[1] + [1e-6]).diag()
    coefficients = torch.linalg.solve(products.sum(0) - products + penalties, sums.sum(0) - sums)
    return (inputs * coefficients[folds]).sum(1)


def measure_counter_examples(cases: Cases, has: Tensor, reference: Tensor | None, tests: int) -> Measurement | None:
    """Images of other classes that have a cue (N,), beside those that lack it. None if too few were held out.

    It is significant if the classifier follows the cue beyond chance among so many `tests`, and surely further than
    the `reference`'s scores (N,) do. Without those nothing can be proven, as the images may be hard.
    """
    counter, usual = ~cases.is_own & has, ~cases.is_own & ~has
    counts = [_count(cases, side & cases.held_out) for side in (counter, usual)]
    if min(counts) < FEWEST_COUNTER_EXAMPLES:
        return None
    turned, control = (_share(cases, cases.margin > 0, side & cases.held_out) for side in (counter, usual))
    effect = _difference(turned, control)
    shift = None
    is_significant = False
    if reference is not None:
        misled, wrong_anyway = (_share(cases, reference > 0, side) for side in (counter, usual))
        effect = _less_hardness(effect, _difference(misled, wrong_anyway))
        shift = _excess_shift(cases, has, reference)
        is_not_hardness = misled.value < 0.5 and (effect.low > 0 or (shift is not None and shift.low > 0))
        is_significant = is_not_hardness and _p_value([turned.value, control.value], counts) < ERROR_RATE / tests
    return Measurement(
        images=int((counter & cases.held_out).sum()),
        turned=turned.value,
        control=control.value,
        effect=effect.clipped(),
        shift=shift,
        is_significant=is_significant,
    )


def _p_value(shares: list[float], counts: list[int]) -> float:
    """The chance that the first of two shares leads by this much if neither is likelier: Fisher's exact test."""
    first, second = (round(share * count) for share, count in zip(shares, counts, strict=True))
    return float(stats.hypergeom.sf(first - 1, sum(counts), first + second, counts[0]))


def _excess_shift(cases: Cases, has: Tensor, reference: Tensor) -> Estimate | None:
    """How much further than the reference the classifier's score moves, as a share of the gap between classes.

    Training images can only hide a shortcut, because the classifier was taught their labels. So they may join a proof.
    """
    counter, usual, typical = ~cases.is_own & has, ~cases.is_own & ~has, cases.is_own & has
    gaps = [scores[typical].mean() - scores[usual].mean() for scores in (cases.margin, reference)]
    if not (gaps[0] > 0 and gaps[1] > 0):
        return None
    excess = cases.margin / gaps[0] - reference / gaps[1]
    splits = [_lead(cases, excess, counter & own, usual & own) for own in (cases.held_out, ~cases.held_out)]
    leads = [lead for lead in splits if lead]
    freedom = sum(count for _, _, count in leads)
    value = sum(value * count for value, _, count in leads) / freedom
    error = math.hypot(*(error * count for _, error, count in leads)) / freedom
    half = float(stats.t.isf(ERROR_RATE / 2, freedom)) * error
    return Estimate(value, value - half, value + half)


def _lead(cases: Cases, values: Tensor, first: Tensor, second: Tensor) -> tuple[float, float, float] | None:
    """How far the mean of `values` (N,) is higher in the `first` images (N,), its error, and Welch's freedom."""
    sides = [_unit_means(values[side], cases.units[side]) for side in (first, second)]
    if min(map(len, sides)) < FEWEST_COUNTER_EXAMPLES:
        return None
    # A few images may be alike by luck, so they are taken to vary no less than the many.
    spread = max(float(sides[1].var()), 1e-12)
    variances = [max(float(side.var()), spread) / len(side) for side in sides]
    freedom = sum(variances) ** 2 / sum(part**2 / (len(side) - 1) for part, side in zip(variances, sides, strict=True))
    return float(sides[0].mean() - sides[1].mean()), math.sqrt(sum(variances)), freedom


def _unit_means(values: Tensor, units: Tensor) -> Tensor:
    numbers = units.unique(return_inverse=True)[1]
    return numbers.bincount(values.double()) / numbers.bincount()


def _count(cases: Cases, among: Tensor) -> int:
    return len(cases.units[among].unique())


def _share(cases: Cases, hits: Tensor, among: Tensor) -> Estimate:
    return exact_share(float(hits[among].double().mean()), _count(cases, among), ERROR_RATE)


def _difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two independent shares (Newcombe 1998)."""
    value = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def _less_hardness(effect: Estimate, hardness: Estimate) -> Estimate:
    """Counter-examples that are easier than other images add nothing to an effect."""
    floored = Estimate(*(max(end, 0) for end in (hardness.value, hardness.low, hardness.high)))
    return _difference(effect, floored)
