"""A table of what the user knows about some images, such as their groups, joined to them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flint_cli.data.columns import LABEL_HEADINGS
from flint_cli.data.folders import image_files
from flint_cli.data.labels import missing_labels, one_spelling
from flint_cli.data.lookup import ImageFiles, ImageIndex
from flint_cli.data.samples import Samples
from flint_cli.data.sheet import Sheet, headed, read_sheet
from flint_cli.data.split_names import split_kind, split_name
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ledger import account
from flint_cli.support.progress import log

GROUP_HEADINGS = (
    "groups?",
    "(sub)?groups?(id|name|label|idx|index)?",
    "slice|cohort|stratum|segment|subpopulation|domain|environment|env",
)
_MORE = "more of each image's path"
_NOT_GROUPS = ("labels?|class|classname|category|target|y|id",)


def read_image_table(path: Path, parts: Sequence[Samples], fewest: int) -> dict[str, np.ndarray]:
    """Each column's values (N,) for the images of all `parts` in turn, and empty texts where there are none.

    Rows of other images are passed over, but the table must list the `fewest` of these.
    """
    names = [name for part in parts for name in part.names]
    files = ImageFiles(parts, path.parent)
    sheet = read_sheet(path, files.find, LABEL_HEADINGS)
    columns = [column for column in sheet.others(sheet.image) if not column.names_images]
    said = [[column.cells[row] for column in columns] for row in range(len(sheet.lines))]
    listed = _rows_by_image(sheet, files, names, said, fewest)
    if not columns:
        raise InputError(f"{path} has no column beside that of the images. Add one for each thing that you know.")
    rows = [listed.get(name, -1) for name in names]
    return {column.heading: np.append(column.values, "")[rows] for column in columns}


def _rows_by_image(
    sheet: Sheet, files: ImageFiles, names: list[str], values: Sequence[object], fewest: int
) -> dict[str, int]:
    """The row of each of `names` that has one. `values` has what each row says, or None if it says nothing."""
    wanted = set(names)
    listed: dict[str, int] = {}
    unused: dict[str, list[str]] = {"of other images": [], "blank": [], "repeated": []}
    for row, (line, text) in enumerate(zip(sheet.lines, sheet.image.cells, strict=True)):
        found = files.find(text)
        if values[row] is None or wanted.isdisjoint(found):
            unused["blank" if values[row] is None else "of other images"].append(f"line {line}")
        elif len(found) > 1:
            raise InputError(f"{sheet.at(row)}: '{text}' is ambiguous: it could be {listing(found, 3)}. Give {_MORE}.")
        elif values[first := listed.setdefault(found[0], row)] != values[row]:
            lines = f"lines {sheet.lines[first]} and {line}"
            raise InputError(f"{sheet.path}: {lines} disagree on '{text}'. Keep one, or give {_MORE}.")
        elif first != row:
            unused["repeated"].append(f"line {line}")
    if len(listed) < fewest:
        raise InputError(
            f"The filled rows of {sheet.path} match {len(listed) or 'none'} of these {len(names):,} images, which is "
            f"too few: it needs {fewest}. It lists {listing(sheet.image.cells, 2)}, and the images are "
            f"{listing(names, 2)}."
        )
    account(sheet.path, "joined rows", len(listed), unused | sheet.passed_over)
    return listed


def read_groups(path: Path, samples: Samples) -> list[str | None]:
    """Each sample's group, or None where the table gives it none. Rows for other images are passed over."""
    files = ImageFiles([samples], path.parent)
    sheet = read_sheet(path, files.find, GROUP_HEADINGS)
    others = sheet.others(sheet.image)
    splits = [column for column in others if all(map(split_kind, set(column.cells)))]
    likely = [column for column in others if column not in splits + headed(_NOT_GROUPS, others)]
    column = sheet.only(headed(GROUP_HEADINGS, others) or likely or others, "group")
    missing = missing_labels(column.cells)
    spellings = one_spelling((cell for cell in column.cells if cell not in missing), path)
    values = [spellings.get(cell) for cell in column.cells]
    listed = _rows_by_image(sheet, files, samples.names, values, 1)
    groups = [values[listed[name]] if name in listed else None for name in samples.names]
    if samples.are_files and (lost := _lost_rows(sheet, files, samples, values, set(groups))):
        names = listing(dict.fromkeys(f"'{values[row]}'" for row in lost), 5)
        raise InputError(
            f"{path} lists {len(lost):,} images that do not exist, such as '{sheet.image.cells[lost[0]]}' on line "
            f"{sheet.lines[lost[0]]}. The figures of {names} would lack them. Mend or remove those rows."
        )
    log.info(f"Groups: {len(listed):,} images, by the columns {sheet.image}, {column} of {path}")
    return groups


def _lost_rows(
    sheet: Sheet, files: ImageFiles, samples: Samples, groups: list[str | None], present: set[str | None]
) -> list[int]:
    """Rows that lead nowhere. They cost nothing if every image has its row and their group is `present`."""
    found = [files.find(text) for text in sheet.image.cells]
    lacks_rows = bool(set(samples.names).difference(*found))
    home = files.folders[1]
    splits = [folder for folder in (home, home.parent) if split_name(folder.name)]
    in_any_split = ImageIndex(image_files(splits[-1].parent if splits else home))
    own = split_kind(Path(samples.origin).name)

    def is_lost(row: int) -> bool:
        text = sheet.image.cells[row]
        words = [*text.replace("\\", "/").split("/")[-4:-1], *(column.cells[row] for column in sheet.columns)]
        said = set(map(split_kind, words)) - {None}
        is_of_other_split = own and said and own not in said  # Which need not be on this machine.
        return not (is_of_other_split or files.on_disk(text) or in_any_split.find(text))

    needed = [row for row, group in enumerate(groups) if group and (lacks_rows or group not in present)]
    return [row for row in needed if not found[row] and is_lost(row)]
