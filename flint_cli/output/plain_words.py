"""Small phrases that results share."""

from flint_cli.output.summary import rounded
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run

LOOK_WORDS = {"tint": "a tint", "blur": "blur", "contrast": "low contrast", "compression": "heavy compression"}
MOST_NAMES = 2
MOST_ATTRIBUTES = 3

NO_THUMBNAILS = "No images are shown, as the run was made with thumbnails=false."


def between(interval: list[float]) -> str:
    return f"between {rounded(interval[0])} and {rounded(interval[1])}"


def share_of(found: Figure | None) -> str:
    return f"{rounded(found.value)} of {found.images:,}" if found else "n/a"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(name: str) -> str:
    return f"“{name}”"


def known_as(run: Run, attributes: list[int]) -> str | None:
    """The names that people gave the attributes, or else the first suggestions."""
    if given := list(dict.fromkeys(filter(None, map(run.names.get, attributes)))):
        return ", ".join(given[:MOST_NAMES])
    suggested = list(dict.fromkeys(filter(None, map(run.suggestions.get, attributes))))
    return f"perhaps {' or '.join(suggested[:MOST_NAMES])}" if suggested else None


def attribute_words(run: Run, attributes: list[int]) -> str:
    """The first few attributes' labels, and how many more there are."""
    words = ", ".join(run.label(attribute) for attribute in attributes[:MOST_ATTRIBUTES])
    others = len(attributes) - MOST_ATTRIBUTES
    return f"{words} and {others} more" if others > 0 else words
