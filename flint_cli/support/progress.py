"""Progress and messages from library code, silent until the command line listens."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
Tracker = Callable[[Iterable[Any], str, int], Iterable[Any]]

log = logging.getLogger("flint_cli")
warn_once = functools.cache(log.warning)
_tracker: Tracker | None = None


def set_tracker(tracker: Tracker | None) -> None:
    global _tracker
    _tracker = tracker


def track(steps: Iterable[T], description: str, total: int) -> Iterable[T]:
    """Pass `steps` through, showing progress if anyone listens."""
    return _tracker(steps, description, total) if _tracker else steps


@contextmanager
def hushed() -> Iterator[None]:
    """Say nothing of work that the user has heard about already."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
