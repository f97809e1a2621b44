"""The gap that a class's score leaves between that class and the others."""

import math
from dataclasses import dataclass

from torch import Tensor

from flint_cli.classifiers.tasks import SINGLE_LABEL, Task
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
