"""Lengths of time, as people type them."""

import re

from flint_cli.support.errors import InputError

UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = r"\s*(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def parse_duration(text: str, flag: str) -> float:
    """The seconds in such as `90s`, `5 min` or `1h30m`."""
    typed = text.lower()
    seconds = sum(float(amount) * UNITS[unit[0]] for amount, unit in re.findall(_PART, typed))
    if not seconds or not re.fullmatch(f"(?:{_PART})+", typed):
        raise InputError(f"{flag} {text} is not a length of time. Give it with a unit, such as 90s, 5m or 1h30m.")
    return seconds
