"""What the classifier answers in the field, how right it is where there are labels, and which images to label."""

from itertools import zip_longest

import torch
from torch import Tensor

from flint_cli.experiment import figure_among
from flint_cli.features.drift.changes import DriftChange, Side
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import Figure
from flint_cli.run.scored import Presence, ScoredImages
from flint_cli.support.records import Record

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


class DriftFindings(Record):
    """`changes` are worst first. It was `blind` to some, for this reason."""

    images: int
    labelled: int
    changes: list[DriftChange]
    answers: list[Answers]
    accuracy: list[Accuracy]
    to_label: list[ToLabel]
    blind: str | None


def answer_shares(training: Side, field: Side, classes: list[str]) -> list[Answers]:
    rows = zip(classes, training.answers(len(classes)).tolist(), field.answers(len(classes)).tolist(), strict=True)
    found = [Answers(class_name=name, before=old, after=new) for name, old, new in rows]
    return sorted(found, key=lambda one: -abs(one.after - one.before))


def accuracies(
    field: ScoredImages, test: Predictions | None, changes: list[DriftChange], presence: Presence, classes: list[str]
) -> list[Accuracy]:
    attributes = [change.attributes[0] for change in changes if change.matters and change.attributes][:SLICED_CHANGES]
    present = [c for c in field.predictions.labels.unique().tolist() if c >= 0]
    slices: list[tuple[int | None, int | None, bool]] = [(None, None, False), *((c, None, False) for c in present)]
    slices += [(c, j, lacking) for j in attributes for c in present for lacking in (False, True)]

    def measured(own: Predictions, groups: Tensor | None, c: int | None, j: int | None, lacking: bool) -> Figure | None:
        inside = own.labels >= 0 if c is None else own.labels == c
        has = True if j is None else presence.has(own, [j]) != lacking
        return figure_among(own.predicted == own.labels, inside & has, groups)

    rows = []
    for c, j, lacking in slices:
        if here := measured(field.predictions, field.groups, c, j, lacking):
            there = measured(test, None, c, j, lacking) if test else None
            name = None if c is None else classes[c]
            rows.append(Accuracy(class_name=name, attribute=j, lacking=lacking, test=there, field=here))
    return rows


def worth_labelling(field: ScoredImages, changes: list[DriftChange], classes: list[str]) -> list[ToLabel]:
    """The images that each change touches, and the least sure ones, take turns, and within them the answers."""
    predictions = field.predictions
    shuffled = torch.randperm(len(predictions), generator=torch.Generator().manual_seed(0))
    orders = {_reason(one): shuffled[torch.isin(shuffled, torch.tensor(one.touched))] for one in changes if one.matters}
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
    answers, chances = predictions.predicted.tolist(), predictions.probability.tolist()
    return [
        ToLabel(image=field.name(row), predicted=classes[answers[row]], probability=chances[row], reason=reason)
        for row, reason in list(reasons.items())[:MOST_TO_LABEL]
    ]


def _reason(change: DriftChange) -> str:
    if change.kind == "new":
        return "it shows something new"
    if change.kind == "answers":
        return "its answer has become commoner"
    return f"it {'lacks' if change.kind == 'rarer' else 'has'} attribute {change.attributes[0]}"
