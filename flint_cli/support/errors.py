"""The two ways in which flint stops on purpose."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or input. The message names the value, the fault and the next step."""


class WorkError(Exception):
    """The input was accepted but the work failed."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listing(known) or '(none)'}."
