"""Which of a table's columns give the image, the label, the split and the group."""

import re
from collections.abc import Collection

import numpy as np

from flint_cli.config.data import NO_COLUMN, Data
from flint_cli.data.labels import as_flag, as_mark, plain
from flint_cli.data.sheet import Column, Sheet, headed
from flint_cli.data.split_names import SplitKind, split_kind
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.ledger import account
from flint_cli.support.progress import log

_ID = "(id|uid|no|num|number|name|code|key|idx|index)?"
# Patterns for `plain` headings, the surest first.
LABEL_HEADINGS = (
    "label|class|classname|category",
    "(class|true|gt|target)?(labels?|class|classes|category|target)(name|text|str)?|y|ytrue|gt|groundtruth|truth",
    "(label|class|category|target)(id|idx|index|num|number|code)",
    "level|grade|diagnosis|dx|finding|findinglabels?|species|breed|tags?|outcome",
)
SPLIT_HEADINGS = ("split", "(data|dataset)?(split|set|subset|partition)(name|type)?|dataset|usage|phase|stage|mode")
GROUP_HEADINGS = (
    f"(patient|subject|person|participant|individual|animal){_ID}|pid|mrn",
    f"(lesion|case|study|exam|slide|specimen|video|clip|sequence|seq|scene|series|session)(instance)?{_ID}",
    f"(site|hospital|center|centre|clinic|location|camera|group){_ID}",
)
# A column with fewer values is a property of the images, such as which of two hospitals, and no unit to hold out.
FEWEST_GROUPS = 8
NO_GROUP = ("", "unknown", "missing", "none", "anonymous", "anonymized", "anonymised")
_MOST = 0.8
# As CelebA and Waterbirds number them.
_NUMBERED_SPLITS: dict[str, SplitKind] = {"0": "train", "1": "val", "2": "test"}


def find_columns(
    sheet: Sheet, settings: Data, no_labels: Collection[str]
) -> tuple[Column, Column | None, list[Column], bool]:
    """The columns of the image, the split and the labels, and whether the last are `_ragged`.

    Each is what `data.columns` names, or else the one that fits.
    """
    given = settings.columns
    image = _named(sheet, "path", given.path)
    split = _named(sheet, "split", given.split)
    labels = [column for name in given.label or () if (column := _named(sheet, "label", name))]
    image = image or _one(sheet, [column for column in sheet.image_columns() if column not in labels], "path")
    if not image:
        raise _lacks(sheet, "path")
    if not given.split:
        split = _one(sheet, _split_columns(sheet.others(image, *labels)), "split")
    if given.label:
        return image, split, labels, False
    others = [column for column in sheet.others(image, split) if column.heading not in no_labels]
    ragged = [] if settings.multi_label is False else _ragged(others)
    return image, split, ragged or _label_columns(sheet, others, settings.multi_label), bool(ragged)


def _named(sheet: Sheet, role: str, name: str | None) -> Column | None:
    if not name or name == NO_COLUMN:
        return None
    alike = [column for column in sheet.columns if plain(column.heading) == plain(name)]
    if not alike:
        advice = suggestion(name, [column.heading for column in sheet.columns])
        raise InputError(f"data.columns.{role} is '{name}', but {sheet.path} has no such column. {advice}")
    return _one(sheet, [column for column in alike if column.heading == name] or alike, role)


def _one(sheet: Sheet, columns: list[Column], role: str) -> Column | None:
    if len(columns) > 1:
        raise InputError(
            f"{sheet.path} has several columns that could be the {role}: {listing(columns)}. "
            f"Choose with --set data.columns.{role}=HEADING, or head that one, and no other, '{role}'."
        )
    return columns[0] if columns else None


def _lacks(sheet: Sheet, role: str) -> InputError:
    without = f" (=A,B,C for one-hot columns, ={NO_COLUMN} for no labels)" if role == "label" else ""
    return InputError(
        f"Cannot tell which column of {sheet.path} is the {role}; found {listing(sheet.columns)}. "
        f"Head it '{role}', or name it with --set data.columns.{role}=HEADING{without}."
    )


def read_splits(sheet: Sheet, column: Column | None) -> np.ndarray:
    """Each row's split (rows,)."""
    if column is None:
        return np.full(len(sheet.lines), "train", object)
    splits = _splits_in(column)
    if None in splits:
        row = splits.index(None)
        fault = f"split '{column.cells[row]}' is not train, val or test" if column.cells[row] else "the split is empty"
        raise InputError(
            f"{sheet.at(row)}: {fault}. Mend it, or if {column} is not the split, "
            f"name the column that is, or pass --set data.columns.split={NO_COLUMN}."
        )
    return np.array(splits, object)


def _split_columns(others: list[Column]) -> list[Column]:
    """A column headed `split`, else those whose values are splits. A `set` of playing cards is no split."""
    if sure := headed(SPLIT_HEADINGS[:1], others):
        return sure
    labels = headed(LABEL_HEADINGS, others)
    found = {}
    for column in [column for column in others if column not in labels]:
        splits = _splits_in(column)
        kinds = set(splits) - {None}
        fits = headed(SPLIT_HEADINGS, [column]) or ("train" in kinds and len(kinds) > 1) or None not in splits
        # A column `train` among one-hot columns is the vehicle.
        marks = mark_columns(others) if split_kind(column.heading) else []
        if kinds and fits and not (column in marks and len(marks) > 1 and are_one_hot(marks)):
            found[column] = splits
    return list(found)[:1] if len(set(found.values())) == 1 else list(found)


def _splits_in(column: Column) -> tuple[SplitKind | None, ...]:
    """The split that each cell stands for, if any."""
    cells = set(column.cells)
    heading = re.sub("^(is|in|for)", "", plain(column.heading))
    if (flagged := split_kind(heading)) and None not in map(as_flag, cells):
        other: SplitKind = "test" if flagged == "train" else "train"
        return tuple(flagged if as_flag(cell) else other for cell in column.cells)
    is_numbered = cells == set(_NUMBERED_SPLITS) and heading in ("split", "partition")
    kinds = _NUMBERED_SPLITS if is_numbered else {cell: split_kind(cell) for cell in cells}
    return tuple(kinds[cell] for cell in column.cells)


def _label_columns(sheet: Sheet, others: list[Column], several: bool | None) -> list[Column]:
    found = headed(LABEL_HEADINGS, others)
    marks = [] if found else mark_columns(others)
    if len(marks) > 1 and (several or are_one_hot(marks)):
        return marks
    empty = [column for column in sheet.columns if not any(column.cells)]
    if column := _one(sheet, found or headed(LABEL_HEADINGS[:1], empty), "label"):
        return [column]
    others = [column for column in others if not column.names_images]
    if len(others) > 1 and marks != others:
        raise _lacks(sheet, "label")
    if len(others) == 1 and sheet.has_headings:
        log.warning(
            f"Taking {others[0]} in {sheet.path} for the label, as its only other column. "
            f"If it is not, pass --set data.columns.label={NO_COLUMN}."
        )
    return others


def _ragged(others: list[Column]) -> list[Column]:
    """Where each row goes on for as many labels as it has: with no headings, past `labels`, or as label1, label2."""
    stems = {column: plain(column.heading).rstrip("0123456789") for column in others}
    columns = [column for column, stem in stems.items() if re.fullmatch("|".join(["", *LABEL_HEADINGS]), stem)]
    rows = {cells: tuple(filter(None, cells)) for cells in zip(*(column.cells for column in columns), strict=True)}
    if len({stems[column] for column in columns} - {""}) > 1 or len(set(map(len, rows.values())) - {0}) < 2:
        return []
    are_packed = all(cells[: len(names)] == tuple(dict.fromkeys(names)) for cells, names in rows.items())
    are_alike = not {cells[0] for cells in rows}.isdisjoint(name for names in rows.values() for name in names[1:])
    return columns if are_packed and are_alike else []


def mark_columns(columns: list[Column]) -> list[Column]:
    """A stray value does not rule a column out, or its class would be lost. It is named when the labels are read."""
    return [column for column in columns if np.mean([as_mark(cell) is not None for cell in column.cells]) > _MOST]


def are_one_hot(columns: list[Column]) -> bool:
    """Most rows mark just one. The others are named when the labels are read."""
    counts = np.sum([[as_mark(cell) == 1 for cell in column.cells] for column in columns], 0)
    return bool(np.mean(counts == 1) > _MOST)


def group_column(sheet: Sheet, given: str | None, classes: int) -> Column | None:
    """The column that `data.columns.group` names, or else a likely one in which values repeat."""
    if given:
        return _named(sheet, "group", given)
    for column in (column for pattern in GROUP_HEADINGS for column in headed([pattern], sheet.columns)):
        names = list(filter(None, column.values))
        if max(FEWEST_GROUPS, 2 * classes) <= len(set(names)) < len(names):
            log.info(
                f"Images with the same {column} count as one group. "
                f"If they should not, pass --set data.columns.group={NO_COLUMN}."
            )
            return column
    return None


def other_values(sheet: Sheet, taken: list[Column | None], group: Column | None) -> dict[str, np.ndarray]:
    """The values (rows,) of the `group`, and of the other columns that describe the images, by their headings."""
    others = sheet.others(*taken, group)
    ids = [column for column in others if column.names_images or _is_serial(column)]
    labels = [column for column in headed(["|".join(LABEL_HEADINGS)], others) if column not in ids]
    kept = [column for column in others if column not in ids + labels]
    unused = {"ids, serial numbers or other paths": ids, "headed as a further label": labels}
    headings = {reason: [column.heading for column in columns] for reason, columns in unused.items()}
    account(sheet.path, "columns", len({*taken, *kept, group} - {None}), headings)
    values = {column.heading: column.values for column in kept}
    if group:
        values[group.heading] = np.where([plain(name) in NO_GROUP for name in group.values], "", group.values)
    return values


def _is_serial(column: Column) -> bool:
    """Numbers that count the rows, or are headed as ids, only show how the table was sorted."""
    cells = column.cells
    if len(set(cells)) < len(cells) or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    counts_rows = np.sum(np.abs(np.diff(np.array(cells, np.int64))) == 1) > len(cells) / 2
    return bool(counts_rows or re.search(r"(\b|_)(id|index|idx|row|serial)$", column.heading, re.IGNORECASE))
