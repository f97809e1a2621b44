"""What the classifier answers in the field, how right it is where there are labels, and which images to label."""

from itertools import zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.experiment.changes import figure
from flint_cli.features.drift.changes import Change, Side
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import Figure
from flint_cli.run.scored import Presence, ScoredImages
from flint_cli.support.records import Record
from flint_cli.support.statistics import groups_at

MOST_TO_LABEL = 100
SLICED_CHANGES = 2


class Answers(Record):
    """The share of images that the classifier gives to a class."""

    class_name: str
    before: float
    after: float


class Accuracy(Record):
    """On all labelled images, on a class, or on those of it that have an `attribute` or are `lacking` it."""

    class_name: str | None = None
    attribute: int | None = None
    lacking: bool = False
    test: Figure | None
    field: Figure


class ToLabel(Record):
    image: str
    predicted: str
    probability: float
    reason: str


def answer_shares(training: Side, field: Side, classes: list[str]) -> list[Answers]:
    before, after = (side.shares(F.one_hot(side.predictions.predicted, len(classes))) for side in (training, field))
    rows = zip(classes, before.tolist(), after.tolist(), strict=True)
    found = [Answers(class_name=name, before=old, after=new) for name, old, new in rows]
    return sorted(found, key=lambda one: -abs(one.after - one.before))


def accuracies(
    field: ScoredImages, test: Predictions | None, changes: list[Change], presence: Presence, classes: list[str]
) -> list[Accuracy]:
    attributes = [change.attributes[0] for change in changes if change.matters and change.attributes][:SLICED_CHANGES]
    present = [c for c in field.predictions.labels.unique().tolist() if c >= 0]
    slices: list[tuple[int | None, int | None, bool]] = [(None, None, False), *((c, None, False) for c in present)]
    slices += [(c, j, lacking) for j in attributes for c in present for lacking in (False, True)]

    def measured(
        predictions: Predictions, groups: Tensor | None, c: int | None, j: int | None, lacking: bool
    ) -> Figure | None:
        inside = predictions.labels >= 0 if c is None else predictions.labels == c
        if j is not None:
            inside = inside & (presence.has(predictions, [j]) != lacking)
        right = (predictions.predicted == predictions.labels)[inside]
        return figure(right, groups_at(groups, inside)) if len(right) else None

    return [
        Accuracy(
            class_name=None if c is None else classes[c],
            attribute=j,
            lacking=lacking,
            test=measured(test, None, c, j, lacking) if test else None,
            field=here,
        )
        for c, j, lacking in slices
        if (here := measured(field.predictions, field.groups, c, j, lacking))
    ]


def worth_labelling(field: ScoredImages, touched: dict[str, Tensor], classes: list[str]) -> list[ToLabel]:
    """The images (N,) that each change `touched`, and the least sure ones, take turns, and within them the answers."""
    predictions = field.predictions
    shuffled = torch.randperm(len(predictions), generator=torch.Generator().manual_seed(0))
    orders = {reason: shuffled[chosen[shuffled]] for reason, chosen in touched.items()}
    orders["the classifier is unsure"] = predictions.probability.argsort(stable=True)
    queues = [
        [(row, reason) for row in rows[(predictions.predicted[rows] == c) & (predictions.labels[rows] < 0)].tolist()]
        for reason, rows in orders.items()
        for c in predictions.predicted.unique().tolist()
    ]
    reasons: dict[int, str] = {}
    for turn in zip_longest(*(queue[:MOST_TO_LABEL] for queue in queues)):
        for row, reason in filter(None, turn):
            reasons.setdefault(row, reason)
    return [
        ToLabel(
            image=field.name(row),
            predicted=classes[predictions.predicted[row]],
            probability=float(predictions.probability[row]),
            reason=reason,
        )
        for row, reason in list(reasons.items())[:MOST_TO_LABEL]
    ]
