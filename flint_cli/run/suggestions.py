"""The names that an image-text model suggested, kept in a run's suggestions.json. Nothing here imports torch."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from flint_cli.run.format import SUGGESTIONS
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text, write_bytes


@dataclass(frozen=True)
class Suggestion:
    """`name` is None for an unclear attribute, and `reason` then says why.

    `score` is how well the phrase predicts where the attribute fires, on images that did not choose it. An unclear
    attribute has the score of its best phrase, or None if there was nothing to check.
    """

    attribute: int
    name: str | None
    score: float | None
    alternatives: list[str]
    reason: str | None = None


@dataclass(frozen=True)
class Suggestions:
    """What the model `namer` made of a run's attributes."""

    namer: str
    suggestions: list[Suggestion]


_STORED = TypeAdapter(Suggestions)


def store_suggestions(folder: Path, found: Suggestions) -> None:
    write_bytes(folder / SUGGESTIONS, _STORED.dump_json(found, indent=1) + b"\n")


def stored_suggestions(folder: Path) -> Suggestions | None:
    path = folder / SUGGESTIONS
    if not path.exists():
        return None
    try:
        return _STORED.validate_json(read_text(path))
    except ValidationError:
        raise InputError(f"{path} is damaged. Delete it, and run `flint name --auto` again.") from None


def read_suggestions(folder: Path) -> dict[int, str | None]:
    """Each attribute's suggested name, or None where it is unclear. Empty if none were asked for."""
    found = stored_suggestions(folder)
    return {entry.attribute: entry.name for entry in found.suggestions} if found else {}
