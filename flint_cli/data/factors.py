"""Factors: what the user knows about each image, such as a ruler or a hospital, as questions of yes or no."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flint_cli.data.columns import LABEL_HEADINGS
from flint_cli.data.image_table import read_image_table
from flint_cli.data.labels import as_flag, as_number, plain
from flint_cli.data.samples import Samples
from flint_cli.data.split_names import split_kind
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

UNKNOWN = -1
FEWEST_LISTED = 20
# A column with more values, if they are numbers, is cut at its median. Of words, so many of the commonest count.
MOST_VALUES = 8
FEWEST_WITH_VALUE = 5


def read_factors(path: Path, parts: Sequence[Samples]) -> dict[str, np.ndarray]:
    """By each factor's name, 1, 0 or UNKNOWN (N,) for the images of all `parts` in turn."""
    columns = read_image_table(path, parts, FEWEST_LISTED)
    is_listed = np.any([values != "" for values in columns.values()], 0)
    classes = np.concatenate([part.class_names for part in parts])
    usable = [heading for heading, values in columns.items() if not _is_label_or_split(heading, values, classes)]
    found = {heading: _factors(heading, columns[heading], is_listed) for heading in usable}
    factors = {name: answers for own in found.values() for name, answers in own.items()}
    unused = [heading for heading in columns if not found.get(heading)]
    if not factors:
        raise InputError(f"{path} has no factor: {listing(unused)} are labels, splits or ids. Add a column of 0 and 1.")
    note = f" Not used: {listing(unused)}." if unused else ""
    log.info(f"Factors of {is_listed.sum():,} images: {listing(factors)}.{note}")
    return factors


def _is_label_or_split(heading: str, values: np.ndarray, classes: np.ndarray) -> bool:
    given = values != ""
    is_label = plain(heading) in ("label", "class") or bool((values == classes)[given].all())
    follows_class = len(set(zip(values[given], classes[given], strict=True))) == len(set(values[given]))
    is_headed = any(re.fullmatch(pattern, plain(heading)) for pattern in LABEL_HEADINGS)
    return is_label or (is_headed and follows_class) or all(map(split_kind, set(values[given])))


def _factors(heading: str, values: np.ndarray, is_listed: np.ndarray) -> dict[str, np.ndarray]:
    given = values != ""
    counts = Counter(values[given])
    if len(counts) == 1 and as_flag(next(iter(counts))) is not False:
        # People tick the images that have it, and leave the others blank.
        return {heading: np.where(is_listed, given, UNKNOWN)}
    if all(as_flag(value) is not None for value in counts):
        return {heading: np.where(given, [bool(as_flag(value)) for value in values], UNKNOWN)}
    numbers = {value: as_number(value) for value in counts}
    if None not in numbers.values():
        levels = np.array([float(numbers.get(value) or 0) for value in values])
        is_graded = levels[given].min() == 0 and levels.max() == 1
        if is_graded:
            return {heading: np.where(given, levels >= 0.5, UNKNOWN)}
        if len(counts) > MOST_VALUES:
            middle = np.median(levels[given])
            return {f"{heading}>{middle:g}": np.where(given, levels > middle, UNKNOWN)}
    common = [value for value, count in counts.most_common(MOST_VALUES) if count >= FEWEST_WITH_VALUE]
    chosen = sorted(counts)[-1:] if len(counts) == 2 else common
    return {f"{heading}={value}": np.where(given, values == value, UNKNOWN) for value in chosen}
