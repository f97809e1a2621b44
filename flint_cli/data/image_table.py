"""A table of what the user knows about some images, joined to them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flint_cli.data.columns import LABEL_HEADINGS, names_images
from flint_cli.data.groups import image_finder, only_column
from flint_cli.data.other_columns import column_values
from flint_cli.data.samples import Samples
from flint_cli.data.sheet import read_sheet
from flint_cli.support.errors import InputError, listing


def read_image_table(path: Path, parts: Sequence[Samples], fewest: int) -> dict[str, np.ndarray]:
    """Each column's values (N,) for the images of all `parts` in turn, and empty texts where there are none.

    Rows of other images are passed over, but the table must list the `fewest` of these.
    """
    names = [part.name(index) for part in parts for index in range(len(part))]
    find = image_finder(parts, path.parent)
    sheet = read_sheet(path, lambda text: bool(find(text)), LABEL_HEADINGS)
    image = only_column(sheet, sheet.image_columns(lambda text: bool(find(text))), "image")
    columns = [column for column in sheet.filled_columns() if column != image and not names_images(sheet, column)]
    wanted = set(names)
    listed: dict[str, int] = {}
    for number, row in enumerate(sheet.rows):
        found = find(row.cells[image])
        if wanted.isdisjoint(found):
            continue
        if len(found) > 1:
            raise InputError(
                f"{path}, line {row.line}: '{row.cells[image]}' is ambiguous: it could be {listing(found, 3)}. "
                "Give more of each image's path."
            )
        earlier = sheet.rows[listed.setdefault(found[0], number)]
        if any(earlier.cells[column] != row.cells[column] for column in columns):
            raise InputError(f"{path}: lines {earlier.line} and {row.line} disagree on {row.cells[image]}. Keep one.")
    if len(listed) < fewest:
        raise InputError(
            f"The paths in {path} match {len(listed):,} of these {len(names):,} images, which is too few: it needs "
            f"{fewest}. It lists {listing(sheet.values(image), 2)}, and the images are {listing(names, 2)}."
        )
    if not columns:
        raise InputError(f"{path} has no column beside that of the images. Add one for each thing that you know.")
    rows = [listed.get(name, -1) for name in names]
    return {sheet.headings[column]: np.append(column_values(sheet, column), "")[rows] for column in columns}
