"""A class's score, and the gap that it leaves between that class and the others."""

import math
from dataclasses import dataclass

from torch import Tensor

from flint_cli.experiment.statistics import Estimate

# A gap that is not this many standard errors wide is no scale to measure by.
CLEAR_GAP = 3


@dataclass(frozen=True)
class Gap:
    """A class's mean score on its own images less that on the others, with its standard `error`."""

    value: float
    error: float

    def share(self, rise: Estimate, errors: float) -> Estimate:
        """`rise` as a share of the gap. Its interval also allows for so many standard `errors` of the gap."""
        value = rise.value / self.value
        half = math.hypot(rise.high - rise.value, value * errors * self.error) / self.value
        return Estimate(value, value - half, value + half)


def class_score(logits: Tensor, class_index: int) -> Tensor:
    """One class's logit less the mean of the others (N,), from `logits` (N, C). For two classes it is the log-odds.

    With more, log-odds go by the nearest rival, which narrows the gap and would make every shift seem larger.
    """
    own = logits[:, class_index]
    return own - (logits.sum(1) - own) / (logits.shape[1] - 1)


def class_gaps(logits: Tensor, classes: Tensor) -> dict[int, Gap]:
    """The gap of each class that the `logits` (N, C) tell from the rest, on images of these `classes` (N,)."""
    gaps = {}
    for c in classes.unique().tolist():
        scores = class_score(logits, c)
        inside = scores[classes == c]
        outside = scores[classes != c]
        if min(len(inside), len(outside)) < 2:
            continue
        error = math.sqrt(inside.var() / len(inside) + outside.var() / len(outside))
        gap = Gap(float(inside.mean() - outside.mean()), error)
        if gap.value > CLEAR_GAP * gap.error:
            gaps[c] = gap
    return gaps
