"""A table's columns beside the image, the label and the split, and the one among them that groups the images."""

import re

import numpy as np

from flint_cli.config.data import NO_COLUMN
from flint_cli.data.columns import LABEL_HEADINGS, Columns, named_columns, names_images
from flint_cli.data.labels import meaning, missing_labels
from flint_cli.data.sheet import Sheet, plain
from flint_cli.support.progress import log

_ID = "(id|uid|no|num|number|name|code|key|idx|index)?"
# Patterns for `plain` headings, the surest first.
GROUP_HEADINGS = (
    f"(patient|subject|person|participant|individual|animal){_ID}|pid|mrn",
    f"(lesion|case|study|exam|slide|specimen|video|clip|sequence|seq|scene|series|session)(instance)?{_ID}",
    f"(site|hospital|center|centre|clinic|location|camera|group){_ID}",
)
# A column with fewer values is a property of the images, such as which of two hospitals, and no unit to hold out.
FEWEST_GROUPS = 8


def other_columns(sheet: Sheet, columns: Columns) -> dict[str, np.ndarray]:
    """Each column's values (rows,) by its heading. Other spellings of the label, ids and paths are left out."""
    others = [column for column in sheet.filled_columns() if column not in (columns.image, columns.split)]
    others = [column for column in others if column not in columns.labels and not names_images(sheet, column)]
    is_label = re.compile("|".join(LABEL_HEADINGS)).fullmatch
    kept = [column for column in others if not is_label(plain(sheet.headings[column]))]
    return {sheet.headings[column]: column_values(sheet, column) for column in kept}


def column_values(sheet: Sheet, column: int) -> np.ndarray:
    """A column's values (rows,), each in its first spelling, and empty where it is missing."""
    values = sheet.values(column)
    first: dict[object, str] = {}
    spelt = {value: first.setdefault(meaning(value), value) for value in dict.fromkeys(values)}
    spelt |= dict.fromkeys(missing_labels(spelt), "")
    return np.array([spelt[value] for value in values], object)


def group_column(sheet: Sheet, given: str | None, classes: int) -> int | None:
    """The column that `data.columns.group` names, or else a likely one in which values repeat."""
    if given:
        return next(iter(named_columns(sheet, "group", [given])), None)
    for pattern in GROUP_HEADINGS:
        for column in sheet.headed([pattern], range(len(sheet.headings))):
            names = [name for name in column_values(sheet, column) if name]
            if max(FEWEST_GROUPS, 2 * classes) <= len(set(names)) < len(names):
                log.info(
                    f"Images with the same {sheet.quoted([column])} count as one group. "
                    f"If they should not, pass --set data.columns.group={NO_COLUMN}."
                )
                return column
    return None
