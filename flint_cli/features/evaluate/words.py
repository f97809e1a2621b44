"""Failing classes in words, the same for a verdict and for slices."""

from flint_cli.features.evaluate.recall import POOR_RECALL, Recall
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.support.errors import listing

MOST_NAMED = 3


def recall_words(row: Recall) -> str:
    """Such as `35% of “melanoma” (17 of 49)`."""
    words = f"{rounded(row.recall)} of {quoted(row.class_name)}"
    return f"{words} ({round(row.recall * row.images):,} of {row.images:,})" if row.images else words


def failing_label(failing: list[Recall]) -> str:
    first = failing[0]
    label = f"Fails on {quoted(first.class_name)} ({rounded(first.recall)} right)"
    return f"{label} and {len(failing) - 1:,} more" if len(failing) > 1 else label


def failing_sentence(failing: list[Recall]) -> str:
    return f"The classifier is right on only {recall_words(failing[0])}."


def other_failures(failing: list[Recall]) -> str:
    """A sentence on all but the first, or nothing."""
    if len(failing) < 2:
        return ""
    others = [f"{quoted(row.class_name)} ({rounded(row.recall)})" for row in failing[1:]]
    return f"It is also right on under {rounded(POOR_RECALL)} of {listing(others, MOST_NAMED)}."
