"""A CSV file of image paths and labels, as a spreadsheet saves it."""

import csv
import io
import re
from pathlib import Path

from flint_cli.data.folders import IMAGE_SUFFIXES, TEST_NAMES, TRAIN_NAMES
from flint_cli.data.samples import Samples, Source
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import read_text

HEADINGS = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split",),
}
Row = tuple[int, list[str]]


def read_table(path: Path) -> Source:
    columns, rows = _columns_and_rows(path)
    splits: dict[bool, list[tuple[Path, str]]] = {}
    seen: dict[Path, int] = {}
    for line, cells in rows:
        row = {name: cells[i] if i < len(cells) else "" for name, i in columns.items()}
        for name, value in row.items():
            if not value:
                raise InputError(f"{path}, line {line}: the {name} is empty. Fill it in or remove the row.")
        text = row["path"].replace("\\", "/")
        image = Path(text).expanduser() if text.startswith("~/") else path.parent / text
        if not _is_image(image.name):
            raise InputError(f"{path}, line {line}: '{row['path']}' is not the path of an image.")
        if seen.setdefault(image, line) != line:
            raise InputError(f"{path}: lines {seen[image]} and {line} both list {row['path']}. Keep one.")
        split = row.get("split", "train").lower()
        if split not in TRAIN_NAMES + TEST_NAMES:
            raise InputError(f"{path}, line {line}: split '{row['split']}' is not train, val or test.")
        splits.setdefault(split in TEST_NAMES, []).append((image, row.get("label", "")))
    if not splits:
        raise InputError(f"{path} lists no images.")
    found = [
        Samples.of_files([p for p, _ in items], [n for _, n in items] if "label" in columns else None, path)
        for _, items in sorted(splits.items())
    ]
    return Source(found[0], found[1] if len(found) > 1 else None)


def _columns_and_rows(path: Path) -> tuple[dict[str, int], list[Row]]:
    """The position of each known column, and the rows below the headings with their line numbers."""
    text = read_text(path)
    # The delimiter is the one that leaves image paths in cells of their own, beside other cells.
    rows = max((_rows(text, delimiter, path) for delimiter in ",;\t|"), key=_tidiness)
    first = next((i for i, (_, cells) in enumerate(rows) if any(map(_is_image, cells))), len(rows))
    for position in reversed(range(first)):
        titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in rows[position][1]]
        columns = {}
        for name, accepted in HEADINGS.items():
            matches = [i for i, title in enumerate(titles) if title in accepted]
            if len(matches) > 1:
                raise InputError(f"{path} has several columns that could be the {name}. Rename all but one.")
            if matches:
                columns[name] = matches[0]
        if "path" in columns and ("label" in columns or sum(map(bool, titles)) == len(columns)):
            headings = rows[position][1]
            return columns, [row for row in rows[position + 1 :] if row[1] != headings]
    if first == 0 and rows and len(rows[0][1]) == 2 and _is_image(rows[0][1][0]):
        return {"path": 0, "label": 1}, rows
    found = listing(rows[max(first - 1, 0)][1]) if rows else "nothing"
    raise InputError(f"{path} needs columns headed 'path' and 'label' (and maybe 'split'); found {found}.")


def _rows(text: str, delimiter: str, path: Path) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _tidiness(rows: list[Row]) -> int:
    return sum(len(cells) > 1 and any(map(_is_image, cells)) for _, cells in rows)


def _is_image(text: str) -> bool:
    return f".{text.rpartition('.')[2].lower()}" in IMAGE_SUFFIXES
