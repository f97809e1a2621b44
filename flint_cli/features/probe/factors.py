"""What one factor does to the classifier."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from flint_cli.cues import Reliance
from flint_cli.data.factors import UNKNOWN
from flint_cli.experiment import ERROR_RATE, FEWEST_IMAGES, Estimate, Example, ImagePool, figure_among
from flint_cli.experiment.judge import RELIED_ON, judge_factor
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run
from flint_cli.support.records import Record
from flint_cli.support.statistics import share

Source = Literal["table", "like", "words", "patch"]
MOST_SCORED = 2000
LEAST_TRACKING = 0.7
MOST_ATTRIBUTES = 3


class InClass(Record):
    """The `share` of a class that has the factor, and the accuracy on those that were not trained on."""

    class_name: str
    share: float | None
    accuracy_with: Figure | None
    accuracy_without: Figure | None


class Factor(Record):
    """docs/reference.md lists each figure. `class_name` is the class whose score the factor raises."""

    name: str
    source: Source
    evidence: Literal["association", "experiment"]
    relied_on: bool | None
    class_name: str | None = None
    auc: float | None = None
    interval: list[float] | None = None
    images: int
    images_without: int
    attributes: list[int]
    attribute_aucs: list[float] = []
    classes: list[InClass] = []
    accuracy_with: Figure | None = None
    accuracy_without: Figure | None = None
    experiment: Reliance | None = None


@dataclass(frozen=True, eq=False)
class Probed:
    """A factor, with its `values` (N,) and any `scores` (N,) by row, and titled rows (n,) with any maps (n, h, w)."""

    factor: Factor
    values: Tensor | None = None
    scores: Tensor | None = None
    shown: list[tuple[str, Tensor, Iterable[Tensor]]] = field(default_factory=list)
    example: Example | None = None
    given: list[tuple[Tensor, Tensor]] = field(default_factory=list)


class Associations:
    """Scores are compared within a class and a split, in a sample of the labelled images `among` (N,)."""

    def __init__(self, run: Run, images: ImagePool, among: Tensor, tests: int):
        self.run = run
        self.images = images
        self.labels = images.predictions.labels
        usable = among & (self.labels >= 0)
        self.rows = usable.nonzero()[:, 0] if usable.sum() <= MOST_SCORED else images.balanced(MOST_SCORED, 2, usable)
        self.unseen = images.is_of(images.audited) & (self.labels >= 0)
        self.strata = (2 * self.labels + self.unseen)[self.rows].numpy()
        self.groups = images.units[self.rows].numpy()
        self.alpha = ERROR_RATE / tests / (len(run.classes) if len(run.classes) > 2 else 1)

    @cached_property
    def logits(self) -> Tensor:
        with torch.no_grad():
            return self.images.mapped(self.run.model.predictor.logits, self.rows, "Scoring").nan_to_num()

    def factor(self, name: str, source: Source, values: Tensor) -> Factor:
        """For `values` (N,) of 1, 0 or UNKNOWN."""
        own = values[self.rows].numpy()
        is_comparable = self._auc(np.zeros(len(own)), own) is not None
        tracking = self._tracking(own, is_comparable)
        classes = list(enumerate(self.run.classes)) if is_comparable else []
        aucs = {one: auc for c, one in classes if (auc := self._auc(self.run.task.score(self.logits, c).numpy(), own))}
        class_name, auc = max(aucs.items(), key=lambda pair: pair[1].value) if aucs else (None, None)
        return Factor(
            name=name,
            source=source,
            evidence="association",
            relied_on=RELIED_ON[judge_factor(auc)] if auc else None,
            class_name=class_name,
            auc=auc.value if auc else None,
            interval=auc.interval if auc else None,
            images=int((values == 1).sum()),
            images_without=int((values == 0).sum()),
            attributes=list(tracking),
            attribute_aucs=list(tracking.values()),
            classes=[self._in_class(c, values) for c in self.labels[self.rows].unique().tolist()],
            accuracy_with=self._accuracy(values == 1),
            accuracy_without=self._accuracy(values == 0),
        )

    def _auc(self, scores: np.ndarray, values: np.ndarray, within_classes: bool = True) -> Estimate | None:
        known = values != UNKNOWN
        strata = self.strata[known] * within_classes
        return stratified_auc(scores[known], values[known] == 1, strata, self.groups[known], self.alpha)

    def _tracking(self, values: np.ndarray, within_classes: bool) -> dict[int, float]:
        """The attributes that tell the factor best: within classes, unless no class has images of both kinds."""
        levels = self.images.predictions.activations[self.rows].numpy()
        aucs = {j: self._auc(column, values, within_classes) for j, column in enumerate(levels.T)}
        found = {j: auc.value for j, auc in aucs.items() if auc and auc.value >= LEAST_TRACKING and auc.low > 0.5}
        return {j: found[j] for j in sorted(found, key=lambda j: -found[j])[:MOST_ATTRIBUTES]}

    def _accuracy(self, among: Tensor) -> Figure | None:
        return figure_among(self.images.predictions.predicted == self.labels, among & self.unseen, self.images.groups)

    def _in_class(self, c: int, values: Tensor) -> InClass:
        own = values.where(self.labels == c, UNKNOWN)
        return InClass(
            class_name=self.run.classes[c],
            share=share(own[own != UNKNOWN] == 1),
            accuracy_with=self._accuracy(own == 1),
            accuracy_without=self._accuracy(own == 0),
        )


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
