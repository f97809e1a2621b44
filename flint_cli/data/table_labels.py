"""The labels in a table's columns: one class for each row, a column for each class, or lists of names."""

from dataclasses import dataclass

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.columns import are_one_hot
from flint_cli.data.labels import (
    BLANK,
    as_mark,
    find_separator,
    in_order,
    missing_labels,
    names_in,
    one_spelling,
    plain,
)
from flint_cli.data.samples import UNLABELLED
from flint_cli.data.sheet import Column, Sheet, headed
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

NO_CLASS = ("nofinding", "none", "nothing")


@dataclass(frozen=True)
class TableLabels:
    """`targets` has each row's class (rows,) or an empty text, or else a 1, 0 or −1 (rows, classes) for each class."""

    classes: list[str]
    targets: np.ndarray
    are_lists: bool = False
    separator: str | None = None


def read_labels(sheet: Sheet, columns: list[Column], are_ragged: bool, settings: Data) -> TableLabels:
    if not columns:
        return TableLabels([], np.full(len(sheet.lines), "", object))
    several = settings.multi_label
    cells = {cell for column in columns for cell in column.cells}
    is_plural = several and headed(["labels|classes|tags"], columns)
    if not are_ragged and (len(columns) > 1 or (None not in map(as_mark, cells) and not is_plural)):
        if several or (several is None and len(columns) > 1 and not are_one_hot(columns)):
            return TableLabels([column.heading for column in columns], _ticks(sheet, columns, settings.blank))
    elif several is not False:
        separator = find_separator(cells, [*(settings.classes or ()), *settings.rename], bool(several))
        if several or are_ragged or separator or cells & {"[]", "()"}:
            return _lists(sheet, columns, separator, settings.classes or [])
    return _one_each(sheet, columns, {*(settings.classes or ()), *settings.rename})


def _one_each(sheet: Sheet, columns: list[Column], named: set[str]) -> TableLabels:
    """The classes `named` in the recipe count however they look."""
    labels = columns[0].cells
    headings = [column.heading for column in columns]
    if len(columns) > 1:
        marked = _marks(sheet, columns) == 1
        row = int((marked.sum(1) > 1).argmax())
        if marked[row].sum() > 1:
            raise InputError(
                f"{sheet.at(row)} marks several classes: {listing(np.array(columns)[marked[row]])}. Mend it or, if an "
                "image can have several, pass --set model.task=multi-label."
            )
        labels = np.where(marked.any(1), np.array(headings)[marked.argmax(1)], "").tolist()
    missing = missing_labels(labels) - named
    spellings = one_spelling((label for label in labels if label not in missing), sheet.path, named)
    classes = headings if len(columns) > 1 and spellings else in_order(spellings)
    return TableLabels(classes, np.array([spellings.get(label, "") for label in labels], object))


def _marks(sheet: Sheet, columns: list[Column]) -> np.ndarray:
    """1, 0, −1 or BLANK (rows, columns)."""
    marks = np.array([list(map(as_mark, column.cells)) for column in columns], np.float32).T
    if np.isnan(marks).any():
        row, c = np.argwhere(np.isnan(marks))[0]
        raise InputError(
            f"{sheet.at(row)}: {columns[c]} holds '{columns[c].cells[row]}', but a column "
            "for one class holds 1, 0, -1 or nothing. Mend it, or name the classes in data.columns.label."
        )
    return marks.astype(np.int8)


def _ticks(sheet: Sheet, columns: list[Column], blank: str | None) -> np.ndarray:
    """A table has one way to say no, and at most one to say unknown."""
    ticks = _marks(sheet, columns)
    has_zeros, has_negatives, has_blanks = (mark in ticks for mark in (0, -1, BLANK))
    if has_blanks and has_negatives and not has_zeros and not blank:
        raise InputError(
            f"{sheet.path} has 1, -1 and blanks, but no 0, so either could mean absent. Pass --set data.blank=absent "
            "if -1 means uncertain, or --set data.blank=unknown if -1 means absent."
        )
    blank = blank or ("unknown" if has_zeros and not has_negatives else "absent")
    if not has_zeros and not (has_blanks and blank == "absent"):
        ticks[ticks == -1] = 0
    if has_blanks:
        log.info(f"A blank in {sheet.path.name} is read as {blank}. data.blank changes that.")
    ticks[ticks == BLANK] = 0 if blank == "absent" else UNLABELLED
    return ticks


def _lists(sheet: Sheet, columns: list[Column], separator: str | None, known: list[str]) -> TableLabels:
    """An empty cell has no class, and one that says that it is missing is unknown."""

    def is_class(name: str) -> bool:
        return plain(name) not in NO_CLASS or name in known

    rows = zip(*(column.cells for column in columns), strict=True)
    lists = [[name for cell in filter(is_class, row) for name in names_in(cell, separator, known)] for row in rows]
    names = [name for own in lists for name in own if is_class(name)]
    missing = missing_labels(names) - set(known)
    spellings = one_spelling((name for name in names if name not in missing), sheet.path, known)
    index = {name: c for c, name in enumerate(in_order(spellings))}
    ticks = np.zeros((len(lists), len(index)), np.int8)
    for row, own in zip(ticks, lists, strict=True):
        row[:] = UNLABELLED if missing.intersection(own) else 0
        row[[index[spellings[name]] for name in own if name in spellings]] = 1
    return TableLabels(list(index), ticks, are_lists=True, separator=separator)
