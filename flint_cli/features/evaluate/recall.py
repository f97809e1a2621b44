"""Each class's recall, and the classes on which the classifier fails. Accuracy hides those that are rare."""

from torch import Tensor

from flint_cli.output.plain_words import quoted, rounded
from flint_cli.run.measures import Measures
from flint_cli.support.errors import listing
from flint_cli.support.records import Record
from flint_cli.support.statistics import wilson_interval

POOR_RECALL = 0.6


class Recall(Record):
    """The share of a class's `images` that the classifier gets right. Their number may be unknown."""

    class_name: str
    recall: float
    images: int | None
    interval: list[float] | None


def recalls_of(measures: Measures) -> list[Recall]:
    """Of the classes that have labelled images."""
    rows = measures.per_class.items()
    return [
        _recall(name, row.accuracy, row.labelled_images, row.groups) for name, row in rows if row.accuracy is not None
    ]


def recalls_in(confusion: Tensor, classes: list[str]) -> list[Recall]:
    """The same from counts (C, C) of true by predicted classes."""
    rows = zip(classes, confusion.diagonal().tolist(), confusion.sum(1).tolist(), strict=True)
    return [_recall(name, right / images, images) for name, right, images in rows if images]


def failing_classes(recalls: list[Recall]) -> list[Recall]:
    """Those with a poor recall, however few their images. The surest comes first: 35 of 100 before 0 of 1."""
    failing = [row for row in recalls if row.recall < POOR_RECALL]
    return sorted(failing, key=lambda row: row.interval[1] if row.interval else row.recall)


def _recall(name: str, recall: float, images: int | None, groups: int | None = None) -> Recall:
    interval = wilson_interval(round(recall * images), images, groups) if images else None
    return Recall(class_name=name, recall=recall, images=images, interval=interval)


def recall_words(row: Recall) -> str:
    """Such as `35% of “melanoma” (17 of 49)`."""
    words = f"{rounded(row.recall)} of {quoted(row.class_name)}"
    return f"{words} ({round(row.recall * row.images):,} of {row.images:,})" if row.images else words


def failing_sentence(failing: list[Recall]) -> str:
    return f"The classifier is right on only {recall_words(failing[0])}."


def other_failures(failing: list[Recall]) -> str:
    """A sentence on all but the first, or nothing."""
    if len(failing) < 2:
        return ""
    others = [f"{quoted(row.class_name)} ({rounded(row.recall)})" for row in failing[1:]]
    return f"It is also right on under {rounded(POOR_RECALL)} of {listing(others, 3)}."
