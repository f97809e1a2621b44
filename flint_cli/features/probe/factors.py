"""What one factor does to the classifier."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues import Reliance
from flint_cli.data.factors import UNKNOWN
from flint_cli.experiment import ERROR_RATE, Estimate, Example
from flint_cli.experiment.changes import figure
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.probe.association import stratified_auc
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run
from flint_cli.support.records import Record
from flint_cli.support.statistics import groups_at, share

Source = Literal["table", "like", "words", "patch"]
MOST_SCORED = 2000
# A factor moves the score if its AUC is this high, and beyond chance. It does not if the AUC is surely under `BOUNDED`.
LEAST_AUC = 0.6
BOUNDED = 0.65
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
    attribute_aucs: list[float]
    classes: list[InClass] = []
    accuracy_with: Figure | None = None
    accuracy_without: Figure | None = None
    experiment: Reliance | None = None


@dataclass(frozen=True, eq=False)
class Probed:
    """A factor, with its `values` (N,) and any `scores` (N,) by row, and titled rows (n,) with their maps (n, h, w)."""

    factor: Factor
    values: Tensor | None = None
    scores: Tensor | None = None
    shown: list[tuple[str, Tensor, Tensor | None]] = field(default_factory=list)
    example: Example | None = None
    given: list[tuple[Tensor, Tensor]] = field(default_factory=list)


class Associations:
    """Scores are compared within a class and a split, in a sample of the labelled images `among` (N,)."""

    def __init__(self, run: Run, images: ImagePool, among: Tensor, tests: int):
        self.run = run
        self.images = images
        self.labels = images.predictions.labels
        usable = among & (self.labels >= 0)
        self.rows = _sample(images, usable) if usable.any() else usable.nonzero()[:, 0]
        self.strata = (2 * self.labels + (torch.arange(len(images)) < len(images.audited)))[self.rows].numpy()
        self.groups = (self.rows if images.groups is None else images.groups[self.rows]).numpy()
        self.alpha = ERROR_RATE / tests / (len(run.classes) if len(run.classes) > 2 else 1)

    @cached_property
    def logits(self) -> Tensor:
        with torch.no_grad():
            return self.images.mapped(self.run.model.predictor.logits, self.rows, "Scoring").nan_to_num()

    def factor(self, name: str, source: Source, values: Tensor) -> Factor:
        """For `values` (N,) of 1, 0 or UNKNOWN."""
        own = values[self.rows].numpy()
        tracking = self._tracking(own)
        unseen = self._unseen()
        found = Factor(
            name=name,
            source=source,
            evidence="association",
            relied_on=None,
            images=int((values == 1).sum()),
            images_without=int((values == 0).sum()),
            attributes=list(tracking),
            attribute_aucs=list(tracking.values()),
            classes=[self._in_class(c, values, unseen) for c in self.labels[self.rows].unique().tolist()],
            accuracy_with=self._accuracy(unseen & (values == 1)),
            accuracy_without=self._accuracy(unseen & (values == 0)),
        )
        if self._auc(np.zeros(len(own)), own) is None:
            return found
        aucs = {c: self._auc(self.run.task.score(self.logits, c).numpy(), own) for c in range(len(self.run.classes))}
        c, auc = max(((c, auc) for c, auc in aucs.items() if auc), key=lambda pair: pair[1].value)
        relied_on = True if auc.value >= LEAST_AUC and auc.low > 0.5 else False if auc.high < BOUNDED else None
        figures = {"auc": auc.value, "interval": auc.interval, "class_name": self.run.classes[c]}
        return found.model_copy(update={"relied_on": relied_on, **figures})

    def _auc(self, scores: np.ndarray, values: np.ndarray, within_classes: bool = True) -> Estimate | None:
        known = values != UNKNOWN
        strata = self.strata[known] * within_classes
        return stratified_auc(scores[known], values[known] == 1, strata, self.groups[known], self.alpha)

    def _tracking(self, values: np.ndarray) -> dict[int, float]:
        """The attributes that tell the factor best: within classes, unless no class has images of both kinds."""
        within_classes = self._auc(np.zeros(len(values)), values) is not None
        levels = self.images.predictions.activations[self.rows].numpy()
        aucs = {j: self._auc(column, values, within_classes) for j, column in enumerate(levels.T)}
        found = {j: auc.value for j, auc in aucs.items() if auc and auc.value >= LEAST_TRACKING and auc.low > 0.5}
        return {j: found[j] for j in sorted(found, key=lambda j: -found[j])[:MOST_ATTRIBUTES]}

    def _unseen(self) -> Tensor:
        return (torch.arange(len(self.images)) < len(self.images.audited)) & (self.labels >= 0)

    def _in_class(self, c: int, values: Tensor, unseen: Tensor) -> InClass:
        is_own = self.labels == c
        return InClass(
            class_name=self.run.classes[c],
            share=share(values[is_own & (values != UNKNOWN)] == 1),
            accuracy_with=self._accuracy(is_own & unseen & (values == 1)),
            accuracy_without=self._accuracy(is_own & unseen & (values == 0)),
        )

    def _accuracy(self, chosen: Tensor) -> Figure | None:
        right = (self.images.predictions.predicted == self.labels)[chosen]
        return figure(right, groups_at(self.images.groups, chosen)) if len(right) else None


def _sample(images: ImagePool, usable: Tensor) -> Tensor:
    return usable.nonzero()[:, 0] if usable.sum() <= MOST_SCORED else images.balanced(MOST_SCORED, 2, usable)
