"""Attributes that became commoner or rarer, or came apart from their class."""

import warnings
from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import Field
from scipy import stats
from torch import Tensor

from flint_cli.cues import Reliance
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ERROR_RATE, evenly
from flint_cli.features.evaluate import Shift, shifts
from flint_cli.run.predictions import Predictions, joined
from flint_cli.run.scored import Presence
from flint_cli.support.devices import average_pool
from flint_cli.support.records import Record

Kind = Literal["commoner", "rarer", "apart", "new", "answers"]
# Cohen's h, which is about as large for 50% against 62% as for 5% against 12%.
LEAST_CHANGE = 0.25
# Attributes that change the same way are one change if their activations correlate this much.
SAME_THING = 0.5
# A correlation that fell in the test images too must be under this in the field, and this much under the test's.
GONE = 0.25
MOST_CHANGES = 8
SHOWN = 6
# Pixels are compared in so many images of each side, in a grid of so many cells across.
IMAGES = 600
GRID = 4


class Shown(Record):
    """An image of a set, and where the thing lies in it (h, w)."""

    index: int
    cells: list[list[float]] = []


class DriftChange(Record):
    """The share of images with the first of the `attributes`, `before` in training and `after` in the field.

    For one that came `apart`, these are shares of a class, and `others` has the two shares of the other classes.
    For a change in the `answers` alone, they are the shares of images that are given the class.
    It bears on the field's images at the rows `touched`.
    """

    kind: Kind
    attributes: list[int] = []
    before: float
    after: float
    size: float
    class_name: str | None = None
    others: list[float] | None = None
    by_labels: bool = False
    reliance: Reliance | None = None
    shown_before: list[Shown] = []
    shown_after: list[Shown] = []
    touched: list[int] = Field(default=[], exclude=True)

    @property
    def relied_on(self) -> bool | None:
        return self.kind == "answers" or (self.reliance.relied_on if self.reliance else None)

    @property
    def matters(self) -> bool:
        """What was not shown to be harmless counts, and so does what the classifier was never trained on."""
        return self.relied_on is not False or self.kind == "new"


@dataclass(frozen=True)
class Side:
    """The `predictions` on one side, with `weights` (N,) that sum to 1, as sure as so many independent `units`."""

    predictions: Predictions
    weights: Tensor
    units: float

    @classmethod
    def of(cls, predictions: Predictions, groups: int | None = None, class_sizes: Tensor | None = None) -> "Side":
        """A sample that favoured rare classes is weighted back to their true `class_sizes` (C,)."""
        weights = torch.ones(len(predictions))
        if class_sizes is not None and (predictions.labels >= 0).all():
            weights = class_sizes[predictions.labels] / predictions.labels.bincount()[predictions.labels]
        weights = weights / weights.sum()
        return cls(predictions, weights, min(1 / float(weights.square().sum()), groups or len(weights)))

    def shares(self, hits: Tensor) -> Tensor:
        """The share (K,) of images with each of `hits` (N, K)."""
        return (self.weights @ hits.float()).clamp(0, 1)

    def answers(self, classes: int) -> Tensor:
        """The share (C,) of images that are given each class."""
        return self.shares(self.predictions.answers(classes))


def some_of(indices: Tensor) -> list[Shown]:
    """A few of the images at `indices` (n,), with no place marked."""
    return [Shown(index=index) for index in evenly(indices, SHOWN).tolist()]


def cohens_h(before: Tensor, after: Tensor) -> Tensor:
    return 2 * (after.sqrt().asin() - before.sqrt().asin())


def is_change(h: Tensor, units: tuple[float, float], tests: int) -> Tensor:
    """Which of `h` are large, and beyond chance among so many `tests`. The searches share the error rate."""
    error = (1 / units[0] + 1 / units[1]) ** 0.5
    return (h.abs() >= LEAST_CHANGE) & (h.abs() > error * float(stats.norm.isf(ERROR_RATE / 8 / tests)))


def changed_shares(training: Side, field: Side, presence: Presence, alive: Tensor) -> list[DriftChange]:
    before, after = (side.shares(presence.has_each(side.predictions)) for side in (training, field))
    h = cohens_h(before, after)
    changed = is_change(h, (training.units, field.units), len(h)) & alive
    return [
        DriftChange(kind="commoner" if size > 0 else "rarer", attributes=[j], before=old, after=new, size=abs(size))
        for j, (old, new, size) in enumerate(zip(before.tolist(), after.tolist(), h.tolist(), strict=True))
        if changed[j]
    ]


def is_also_in_test(change: DriftChange, test: Side, presence: Presence) -> bool:
    """Whether the field has the attribute about as often as the `test` images do."""
    usual = test.shares(presence.has_each(test.predictions))[change.attributes[0]]
    h = float(cohens_h(usual, torch.tensor(change.after)))
    return (h if change.kind == "commoner" else -h) < LEAST_CHANGE


def changed_answers(training: Side, test: Side | None, field: Side, classes: list[str]) -> DriftChange | None:
    """The class that changed most. A model is surer of its training images, so the test images must differ too."""
    known = [training, *([test] if test else [])]
    after, *before = (side.answers(len(classes)) for side in (field, *known))
    sizes = [cohens_h(shares, after) for shares in before]
    changed = [is_change(h, (side.units, field.units), len(classes)) for h, side in zip(sizes, known, strict=True)]
    if not torch.stack(changed).all(0).any():
        return None
    gained, lost = int(sizes[0].argmax()), int(sizes[0].argmin())
    # Of two classes, what one loses the other gains. Among more, a class that vanishes is the news.
    c = lost if -sizes[0][lost] > sizes[0][gained] + 1e-3 else gained
    size = float(sizes[0].abs().max())
    return DriftChange(
        kind="answers", class_name=classes[c], before=float(before[0][c]), after=float(after[c]), size=size
    )


def broken_correlations(
    training: Predictions, test: Predictions | None, field: Predictions, classes: list[str]
) -> list[DriftChange]:
    """By the labels that there are, and by the classifier's answers."""
    labelled = field[field.labels >= 0]
    by_labels = shifts(training, labelled, classes) if len(labelled) else []
    usual = {(one.class_name, one.attribute): one for one in shifts(training, test, classes)} if test else {}

    def is_real(shift: Shift) -> bool:
        in_test = usual.get((shift.class_name, shift.attribute))
        return in_test is None or shift.correlation < min(GONE, in_test.correlation - GONE)

    by_answers = shifts(training, replace(field, labels=torch.full_like(field.labels, -1)), classes)
    found = [_apart(shift, True) for shift in by_labels if is_real(shift)]
    return found + [_apart(shift, False) for shift in by_answers if is_real(shift)]


def merged(changes: list[DriftChange], sides: list[Predictions]) -> list[DriftChange]:
    """Largest first, each with the attributes of the smaller changes that tell the same story."""
    activations = joined(sides).activations.clamp_min(0).sqrt()
    standard = (activations - activations.mean(0)) / activations.std(0, correction=0).clamp_min(1e-12)
    kept: list[DriftChange] = []
    for change in sorted(changes, key=lambda change: (not change.by_labels, -change.size)):
        (j,) = change.attributes
        if any(j in other.attributes for other in kept):
            continue
        for number, other in enumerate(kept):
            is_alike = (standard[:, j] * standard[:, other.attributes[0]]).mean() > SAME_THING
            if is_alike and (other.kind, other.class_name) == (change.kind, change.class_name):
                kept[number] = other.model_copy(update={"attributes": [*other.attributes, j]})
                break
        else:
            kept.append(change)
    return kept


def _apart(shift: Shift, by_labels: bool) -> DriftChange:
    inside, outside = cohens_h(*torch.tensor([[shift.train, shift.train_others], [shift.data, shift.data_others]]))
    return DriftChange(
        kind="apart",
        attributes=[shift.attribute],
        before=shift.train,
        after=shift.data,
        size=float(outside - inside) / 2,
        class_name=shift.class_name,
        others=[shift.train_others, shift.data_others],
        by_labels=by_labels,
    )


def look_different(first: ImageSet, second: ImageSet) -> bool:
    """By Welch's test of the colour and the contrast in each cell of a coarse grid, with no model."""

    def described(images: ImageSet) -> Tensor:
        batches = images.subset(sample_indices(len(images), IMAGES, 0)).batches("Comparing the pixels")
        return torch.cat([_cells(pixels).cpu() for _, pixels in batches]).double()

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A plain background never varies.
        p_values = stats.ttest_ind(described(first).numpy(), described(second).numpy(), equal_var=False).pvalue
    return bool((p_values < ERROR_RATE / len(p_values)).any())


def _cells(pixels: Tensor) -> Tensor:
    """Features (N, D) of `pixels` (N, channels, H, W)."""
    edges = pixels.mean(1, keepdim=True).diff(dim=3).abs()
    return torch.cat([average_pool(planes, (GRID, GRID)) for planes in (pixels, edges)], 1).flatten(1)
