"""The types that settings share, and how typed text becomes them."""

import re
from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from flint_cli.support.errors import InputError

MAX_CLASSES = 2_000
MAX_ATTRIBUTES = 4_096
MAX_SIDE = 2_048
UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = r"\s*(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def as_size(value: Any) -> Any:
    sides = as_list(value.replace("x", ",") if isinstance(value, str) else value)
    return sides * 2 if isinstance(sides, list) and len(sides) == 1 else sides


def as_range(value: Any) -> Any:
    ends = as_list(value)
    return [0, *ends] if isinstance(ends, list) and len(ends) == 1 else ends


def _distinct(names: list[str]) -> list[str]:
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise ValueError(f"'{name}' is listed twice" if name else "a name is empty")
    return names


Count = Annotated[int, Field(ge=1)]
Index = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Side = Annotated[int, Field(ge=4, le=MAX_SIDE)]
NameList = Annotated[list[str], BeforeValidator(as_list), AfterValidator(_distinct)]
Layout = Literal["channels-first", "channels-last", "tokens", "flat"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


def parse_duration(text: str, flag: str) -> float:
    """The seconds in such as `90s`, `5 min` or `1h30m`."""
    typed = text.lower()
    seconds = sum(float(amount) * UNITS[unit[0]] for amount, unit in re.findall(_PART, typed))
    if not seconds or not re.fullmatch(f"(?:{_PART})+", typed):
        raise InputError(f"{flag} {text} is not a length of time. Give it with a unit, such as 90s, 5m or 1h30m.")
    return seconds
