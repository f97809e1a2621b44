"""Labels as people and programs spell them: which are one class, which are missing or lists, and their order."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal

from flint_cli.support.errors import listing
from flint_cli.support.progress import log

_NUMBER = re.compile(r"[+-]?\d{1,18}([.,]\d+)?(e[+-]\d\d?)?", re.ASCII | re.IGNORECASE)
# What pandas, R, SQL and spreadsheets write for no value.
_MISSING = re.compile(r"(?i:nan|n/a|#n/a|<na>|null|#(value|ref|num|div/0)!|#name\?)|NA|\\N|")
# These could be classes, such as no defect or a minus sign, but not among numbers.
_MISSING_AMONG_NUMBERS = ("none", "na", "-", "?", ".")
# Pascal VOC's names for COCO's classes.
ALIASES = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
SEPARATORS = ("|", ";", ",", " ")
_FLAGS: dict[object, bool] = {1: True, "true": True, "t": True, "yes": True, "y": True}
_FLAGS |= {0: False, "false": False, "f": False, "no": False, "n": False}
BLANK = -2
_MARKS = {**_FLAGS, -1: -1, "": BLANK, "nan": BLANK, "na": BLANK}
_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)")


def as_number(label: str) -> Decimal | None:
    return Decimal(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def meaning(label: str) -> Decimal | str:
    """Equal for spellings of one label: `1` and `1.0`, `cat` and `Cat`. The letters `a` and `A` stay apart."""
    number = as_number(label)
    if number is not None:
        return number
    text = " ".join(unicodedata.normalize("NFC", label).split())
    return text if len(text) == 1 else text.casefold()


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@functools.lru_cache
def as_flag(text: str) -> bool | None:
    return _FLAGS.get(meaning(text.lower()))


@functools.lru_cache
def as_mark(text: str) -> int | None:
    """1, 0, −1 or BLANK, which are what a column for one class may hold."""
    return _MARKS.get(meaning(text.lower()))


def class_for(name: str, classes: list[str]) -> str | None:
    """The one class that is `name` in any spelling."""
    if name in classes:
        return name
    alike = [other for other in classes if _loose_meaning(other) == _loose_meaning(name)]
    return alike[0] if len(alike) == 1 else None


def numbered_class(number: str, classes: list[str], rename: Mapping[str, str]) -> str | None:
    """The class that a bare number counts to, unless `rename` says what such numbers are."""
    if any(key.isdecimal() for key in rename):
        return class_for(rename[number], classes) if number in rename else None
    return classes[int(number)] if int(number) < len(classes) else None


def _loose_meaning(name: str) -> Decimal | str:
    return meaning(name) if as_number(name) is not None else ALIASES.get(plain(name), plain(name) or name)


def missing_labels(labels: Iterable[str]) -> set[str]:
    """Those of `labels` that stand for no label."""
    found = set(labels)
    missing = {label for label in found if _MISSING.fullmatch(label)}
    words = {label for label in found - missing if as_number(label) is None}
    if found - missing - words and all(word.lower() in _MISSING_AMONG_NUMBERS for word in words):
        missing |= words - {"-", "."}  # Beside digits, these are the classes of handwritten sums.
    return missing


def one_spelling(labels: Iterable[str], origin: object, named: Collection[str] = ()) -> dict[str, str]:
    """For each label, the spelling that stands for it. Those in `named` are the user's own, and stay as they are."""
    counts = Counter(labels)
    families = defaultdict(list)
    for label in sorted(counts, key=lambda label: (label not in named, len(label), -counts[label], label.swapcase())):
        families[meaning(label)].append(label)
    spellings = {label: label if label in named else family[0] for family in families.values() for label in family}
    if merged := [f"'{label}' as '{usual}'" for label, usual in spellings.items() if label != usual]:
        log.warning(f"{origin} spells some names in several ways. Reading {listing(merged, 5)}.")
    return {label: usual if usual in named else _without_point(usual) for label, usual in spellings.items()}


def _without_point(label: str) -> str:
    """pandas writes 1 as `1.0` in a column with a gap, and NumPy as `1.0e+00`."""
    number = as_number(label)
    if number is None or number != int(number) or label.lstrip("+-").isdecimal():
        return label
    return str(int(number))


def in_order(spellings: Mapping[str, str]) -> list[str]:
    """The classes that `one_spelling` gave: by value if all are numbers, and otherwise as text."""
    texts = sorted(set(spellings.values()))
    numbers = {text: number for text in texts if (number := as_number(text)) is not None}
    if len(numbers) == len(texts):
        return sorted(texts, key=numbers.__getitem__)
    # Where case varies at random, `Dog` must not come before `cat`.
    case_varies = len({label.casefold() for label in spellings}) < len(spellings) and len(texts) < len(spellings)
    return sorted(texts, key=str.casefold) if case_varies else texts


def names_in(cell: str, separator: str | None, known: Collection[str] = ()) -> list[str]:
    """Those in `dog|person` or `['dog', 'person']`. A cell that is a `known` class is never taken apart."""
    if cell in known:
        return [cell]
    if match := _BRACKETED.fullmatch(cell):
        cell = (match[1] or match[2] or "").replace("'", "").replace('"', "")
    parts = cell.split() if separator == " " else cell.split(separator) if separator else [cell]
    return [name for part in parts if (name := part.strip())]


def find_separator(cells: Iterable[str], known: Collection[str], is_multi_label: bool) -> str | None:
    """What parts the names in `cells`, if they are lists. A class may also be called `red fox` or `cat|kitten`."""
    distinct = set(cells) - set(known)
    classes = set(map(meaning, known))
    for separator in SEPARATORS:
        if separator == "," and not is_multi_label and None not in map(as_number, distinct):
            continue  # Decimal commas.
        lists = [frozenset(map(meaning, names_in(cell, separator))) for cell in distinct]
        longer = [names for names in lists if len(names) > 1]
        uses = Counter(name for names in set(lists) for name in names)
        alone = classes.union(*(names for names in lists if len(names) == 1))
        if separator == "|":
            fits = any(is_multi_label or uses[name] > 1 or name in classes for names in longer for name in names)
        elif is_multi_label and separator != " ":
            fits = bool(longer) and not (classes and classes.isdisjoint(uses))
        else:
            # Words are classes if they also stand alone, or if they combine freely. `red circle` and its kin do not.
            is_free = is_multi_label or (len(set(map(len, longer))) > 1 and len(set(lists)) >= 2 * len(uses))
            words = alone | {name for name, count in uses.items() if count > 1 and is_free}
            fits = sum(names <= words for names in longer) > len(longer) / 2
        if fits:
            return separator
    return None
