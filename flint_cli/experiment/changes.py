"""Two classifiers on the same images: how shares changed, and figures that a moved threshold cannot flatter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from flint_cli.data.factors import UNKNOWN
from flint_cli.experiment.statistics import ERROR_RATE, FEWEST_IMAGES, paired_difference
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import Change, ChangedImage, FactorChange, Figure, Judged, SliceChange, SliceFigure
from flint_cli.run.scored import ScoredImages
from flint_cli.support.statistics import group_count, groups_at, wilson_interval

RESAMPLES = 400


def figure(hits: Tensor, groups: Tensor | None = None) -> Figure:
    """The share of `hits` (N,) that are true. N is at least 1. Its interval counts the images' `groups` (N,)."""
    count = int(hits.sum())
    interval = wilson_interval(count, len(hits), group_count(groups))
    return Figure(value=count / len(hits), interval=interval, images=len(hits))


def figure_among(hits: Tensor, among: Tensor, groups: Tensor | None) -> Figure | None:
    """The same `among` (N,) the images, if there are any."""
    return figure(hits[among], groups_at(groups, among)) if among.any() else None


def paired_change(before: Tensor, after: Tensor, groups: Tensor | None = None) -> Change:
    """The change in the share of true values from `before` (N,) to `after` (N,)."""
    change = paired_difference(after, before, ERROR_RATE, donors=groups, groups=groups)
    figures = {"before": figure(before, groups), "after": figure(after, groups)}
    return Change(**figures, change=change.value, interval=change.interval)


def slice_changes(
    members: dict[str, Tensor], before: Tensor, after: Tensor, groups: Tensor | None = None
) -> list[SliceChange]:
    """For each slice that has `members` (N,), given which images (N,) each classifier gets right. Worst first."""
    changes = [
        SliceChange(slice=name, **dict(paired_change(before[chosen], after[chosen], groups_at(groups, chosen))))
        for name, chosen in members.items()
        if chosen.any()
    ]
    return sorted(changes, key=lambda change: change.before.value)


def worst_slices(changes: list[SliceChange]) -> tuple[SliceFigure, SliceFigure] | tuple[None, None]:
    """The worst before and the worst after, which may be another. Those that are `too_small` are named apart."""
    sure = [change for change in changes if not change.too_small]
    if not sure:
        return None, None
    before = min(sure, key=lambda change: change.before.value)
    after = min(sure, key=lambda change: change.after.value)
    return SliceFigure(slice=before.slice, **dict(before.before)), SliceFigure(slice=after.slice, **dict(after.after))


def changed_images(before: ScoredImages, after: Tensor, classes: list[str]) -> list[ChangedImage]:
    """The split's images that are right either in it or by the classes `after` (N,), but not in both."""
    predictions = before.predictions
    is_right = after == predictions.labels
    return [
        ChangedImage(
            image=before.name(row),
            index=int(predictions.indices[row]),
            class_name=classes[predictions.labels[row]],
            before=classes[predictions.predicted[row]],
            after=classes[after[row]],
            mended=bool(is_right[row]),
        )
        for row in (is_right != (predictions.predicted == predictions.labels)).nonzero()[:, 0].tolist()
    ]


@dataclass(frozen=True)
class TopAnswers:
    """A classifier's class (N,) for each image, and its probability (N,) for that class."""

    predicted: Tensor
    probability: Tensor

    @classmethod
    def of(cls, predictions: Predictions) -> "TopAnswers":
        return cls(predictions.predicted, predictions.probability.double())

    @classmethod
    def of_logits(cls, logits: Tensor) -> "TopAnswers":
        probability, predicted = logits.double().softmax(1).max(1)
        return cls(predicted, probability)

    def __add__(self, other: "TopAnswers") -> "TopAnswers":
        predicted = torch.cat([self.predicted, other.predicted])
        return TopAnswers(predicted, torch.cat([self.probability, other.probability]))

    def favour(self, classes: Tensor | int) -> np.ndarray:
        """A score (N,) that rises with the belief in the `classes` (N,)."""
        return torch.where(self.predicted == classes, self.probability, -self.probability).numpy()


def judge_answers(
    on: Any, labels: Tensor, old: TopAnswers, new: TopAnswers, groups: Tensor | None, classes: int
) -> Judged | None:
    """None unless two classes have enough images with `labels` (N,). Any `groups` (N,) are resampled whole."""
    counts = labels[labels >= 0].bincount(minlength=1)
    if int((counts >= FEWEST_IMAGES // 2).sum()) < 2:
        return None
    known = np.flatnonzero(labels >= 0)
    own = labels.numpy()
    samples = resamples(known, own, groups)

    def recalls(answers: TopAnswers, rows: np.ndarray) -> np.ndarray:
        sizes = np.bincount(own[rows])
        return np.bincount(own[rows], answers.predicted.numpy()[rows] == own[rows])[sizes > 0] / sizes[sizes > 0]

    change = partial(resampled_change, old=old, new=new, samples=samples)
    return Judged(
        on=on,
        images=len(known),
        balanced_accuracy=change(lambda answers, rows: recalls(answers, rows).mean()),
        worst_class=change(lambda answers, rows: recalls(answers, rows).min()),
        auc=change(lambda answers, rows: area(answers.favour(1)[rows], own[rows] == 1)) if classes == 2 else None,
    )


def factor_change(
    name: str, values: Tensor, was: Predictions, now: Predictions, groups: Tensor | None
) -> FactorChange | None:
    """For a factor's `values` (N,) of 1, 0 or UNKNOWN. None if too few images of any one class have it, and lack it."""
    labels = was.labels.numpy()
    has = (values == 1).numpy()
    known = np.flatnonzero(values != UNKNOWN)
    counts = np.bincount(2 * labels[known] + has[known], minlength=2 * labels.max() + 2).reshape(-1, 2)
    classes = np.flatnonzero(counts.min(1) >= FEWEST_IMAGES)
    if not len(classes):
        return None
    home = int((counts[:, 1] / counts.sum(1).clip(1)).argmax())
    weights = counts[classes].prod(1) / counts[classes].sum(1)

    def told(answers: TopAnswers, rows: np.ndarray) -> float:
        # A factor speaks for the class that has most of it, and against the others.
        scores = answers.favour(was.labels) * np.where(labels == home, 1, -1)
        members = [rows[labels[rows] == c] for c in classes]
        return float(np.average([area(scores[own], has[own]) for own in members], weights=weights))

    samples = resamples(known, 2 * labels + has, groups)
    return FactorChange(name=name, auc=resampled_change(told, TopAnswers.of(was), TopAnswers.of(now), samples))


def area(scores: np.ndarray, has: np.ndarray) -> float:
    """The AUC of `scores` (N,) for the images that `has` (N,) marks. NaN without both kinds."""
    ones, zeros = int(has.sum()), int((~has).sum())
    return (stats.rankdata(scores)[has].mean() - (ones + 1) / 2) / zeros if ones and zeros else np.nan


def resamples(rows: np.ndarray, strata: np.ndarray, groups: Tensor | None) -> list[np.ndarray]:
    """`rows` (n,) themselves, and then bootstrap samples of them: of whole `groups` (N,), or within `strata` (N,)."""
    random = np.random.RandomState(0)
    keys = strata[rows] if groups is None else groups.numpy()[rows]
    order = keys.argsort(kind="stable")
    parts = np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1)

    def draw() -> list[np.ndarray]:
        if groups is None:
            return [random.choice(part, len(part)) for part in parts]
        return [parts[number] for number in random.randint(len(parts), size=len(parts))]

    return [rows, *(np.concatenate(draw()) for _ in range(RESAMPLES))]


def resampled_change(
    measure: Callable[[TopAnswers, np.ndarray], float], old: TopAnswers, new: TopAnswers, samples: list[np.ndarray]
) -> Change:
    """The `measure` of the first of the `samples`, with percentile intervals from the others."""
    before, after = (np.array([measure(answers, rows) for rows in samples]) for answers in (old, new))

    def summary(values: np.ndarray) -> Figure:
        interval = np.nanquantile(values, [ERROR_RATE / 2, 1 - ERROR_RATE / 2])
        return Figure(value=values[0], interval=list(interval), images=len(samples[0]))

    change = summary(after - before)
    return Change(before=summary(before), after=summary(after), change=change.value, interval=change.interval)
