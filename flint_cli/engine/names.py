"""Naming attributes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from flint_cli.run.format import NAMES
from flint_cli.run.names import Names
from flint_cli.run.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class NameList:
    run: Run
    names: dict[int, str]
    gone: list[str]


@contextmanager
def editing_names(run: Run) -> Iterator[Names]:
    """The run's names, to change. They are stored when the context ends."""
    yield run.names
    run.names.write(run.path / NAMES)


def list_names(run: Run) -> NameList:
    return NameList(run, dict(sorted(run.names.by_attribute.items())), list(run.names.gone))


def set_name(run: Run, attribute: int, text: str) -> None:
    """Name an attribute; empty text removes its name."""
    run.check_attribute(attribute)
    with editing_names(run) as names:
        names.by_attribute.pop(attribute, None)
        if text.strip():
            names.add(attribute, text.strip())
