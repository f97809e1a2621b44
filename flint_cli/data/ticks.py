"""A table's labels where an image can have several classes: a column for each, or one column such as `dog|person`."""

import numpy as np

from flint_cli.data.columns import as_flag, is_unknown
from flint_cli.data.labels import in_order, missing_labels, one_spelling
from flint_cli.data.sheet import Sheet, plain
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

SEPARATOR = "|"
NO_CLASS = ("nofinding", "none", "nothing")


def read_ticks(sheet: Sheet, columns: list[int]) -> tuple[list[str], np.ndarray]:
    """The classes, and a 1, 0 or −1 (rows, classes) for each."""
    if len(columns) == 1 and not all(map(_is_tick, sheet.values(columns[0]))):
        return _listed(sheet, columns[0])
    for row in sheet.rows:
        if odd := [column for column in columns if not _is_tick(row.cells[column])]:
            raise InputError(
                f"{sheet.path}, line {row.line}: {sheet.quoted(odd[:1])} holds '{row.cells[odd[0]]}', but a class's "
                "column holds 1, 0, or for unknown -1 or nothing. Mend it, or name the classes in data.columns.label."
            )
    cells = [[row.cells[column] for column in columns] for row in sheet.rows]
    ticks = np.array([[-1 if is_unknown(cell) else as_flag(cell) for cell in row] for row in cells], np.int8)
    if not (ticks == 0).any():
        log.info(f"{sheet.path.name} has no 0, so a class is taken to be absent wherever it is not ticked.")
        ticks = ticks.clip(0)
    return [sheet.headings[column] for column in columns], ticks


def _is_tick(text: str) -> bool:
    return is_unknown(text) or as_flag(text) is not None


def _listed(sheet: Sheet, column: int) -> tuple[list[str], np.ndarray]:
    """An empty cell has no class, and one that says that it is missing is unknown."""
    values = sheet.values(column)
    lists = [[name.strip() for name in value.split(SEPARATOR)] for value in values]
    lists = [[name for name in names if name and plain(name) not in NO_CLASS] for names in lists]
    missing = missing_labels(name for names in lists for name in names)
    spellings = one_spelling((name for names in lists for name in names if name not in missing), sheet.path)
    index = {name: c for c, name in enumerate(in_order(spellings))}
    ticks = np.zeros((len(values), len(index)), np.int8)
    for own, names in zip(ticks, lists, strict=True):
        own[:] = -1 if missing.intersection(names) else 0
        own[[index[spellings[name]] for name in names if name not in missing]] = 1
    return list(index), ticks
