"""A table that lists images, as a spreadsheet or a script saves it: its delimiter, its headings and its columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from flint_cli.data.formats import IMAGE_SUFFIXES, has_image_suffix
from flint_cli.data.labels import meaning, missing_labels, plain
from flint_cli.data.split_names import split_kind
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import parse_json, read_text

# Patterns for `plain` headings, the surest first.
IMAGE_HEADINGS = (
    "path|file|filename|filepath|image|imagepath",
    "(rel|relative|full|abs)?(image|img|photo|picture|pic|file|path|scan|f)s?(file)?(name|path|id|index|dir)?s?",
    "id|idcode|uid|uuid|name|sample|sampleid|sopinstanceuid",
)
DELIMITERS = "\t;,|"
TOP_LINES = 1000
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
# The end of an image's path, with whatever parts it from the next cell.
_PATH_END = re.compile(rf'({_SUFFIX})"?(?: *([{DELIMITERS}])| |$)', re.IGNORECASE)
# A line's number, and its cells.
Row = tuple[int, list[str]]
# It tells an image's id from a heading.
NamesImage = Callable[[str], object]


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    cells: list[str]

    def __str__(self) -> str:
        return f"'{self.heading}'"

    @cached_property
    def values(self) -> np.ndarray:
        """The cells (rows,), each in its first spelling, and empty where it is missing."""
        first: dict[object, str] = {}
        spelt = {cell: first.setdefault(meaning(cell), cell) for cell in dict.fromkeys(self.cells)}
        spelt |= dict.fromkeys(missing_labels(spelt), "")
        return np.array([spelt[cell] for cell in self.cells], object)

    @property
    def is_filled(self) -> bool:
        """Neither empty, nor the row numbers that pandas and R write first."""
        is_index = re.fullmatch(r"(unnamed\d+|index)?", plain(self.heading)) and all(map(str.isdecimal, self.cells))
        return any(self.cells) and not is_index

    @property
    def names_images(self) -> bool:
        """Whether it has ids or paths, such as those of masks."""
        is_id = bool(headed(IMAGE_HEADINGS, [self])) and len(set(self.cells)) == len(self.cells)
        return is_id or any(map(has_image_suffix, self.cells))


def headed(patterns: Iterable[str], columns: list[Column]) -> list[Column]:
    """The columns whose headings fit the first of `patterns` that any fits."""
    fitting = ([one for one in columns if re.fullmatch(pattern, plain(one.heading))] for pattern in patterns)
    return next(filter(None, fitting), [])


@dataclass(frozen=True)
class Sheet:
    """`lines` has each row's line, and `passed_over` the others. A file with no headings has numbers from 1 instead."""

    path: Path
    columns: list[Column]
    lines: list[int]
    has_headings: bool
    passed_over: dict[str, list[str]]
    names_image: NamesImage

    @cached_property
    def image(self) -> Column:
        return self.only(self.image_columns(), "image")

    def at(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def others(self, *taken: Column | None) -> list[Column]:
        return [column for column in self.columns if column not in taken and column.is_filled]

    def only(self, columns: list[Column], role: str) -> Column:
        if len(columns) == 1:
            return columns[0]
        fault = f"several columns that could be the {role}" if columns else f"no column for the {role}"
        found = listing(columns or self.columns)
        raise InputError(f"{self.path} has {fault}; found {found}. Head the right one, and no other, '{role}'.")

    def image_columns(self) -> list[Column]:
        """The columns that could give the images: by extension, else by heading, else by the images that exist."""
        columns = self.others()
        with_paths = [column for column in columns if any(map(has_image_suffix, column.cells))]
        if found := headed(IMAGE_HEADINGS, with_paths or columns) or with_paths:
            return found
        counts = {column: len(set(filter(self.names_image, column.cells))) for column in columns}
        return [column for column, count in counts.items() if count and count == max(counts.values())]


def read_sheet(path: Path, names_image: NamesImage, expected: Collection[str], most_rows: int | None = None) -> Sheet:
    """`expected` are patterns for the `plain` headings of the columns beside the images."""
    lines = io.StringIO(read_text(path).replace("\0", "")).readlines()
    is_json = path.suffix.lower() == ".jsonl"
    found = _json_rows(lines[:most_rows], path) if is_json else _text_rows(lines, path, names_image)
    rows = list(islice((row for row in found if row[1]), most_rows))
    usual = re.compile("|".join([*IMAGE_HEADINGS, *expected]))
    headings, start = _headings([cells for _, cells in rows], names_image, usual)
    body = {line: cells for line, cells in rows[start:] if cells != headings}
    if not body:
        raise InputError(f"{path} lists no images.")
    titles = [f"line {line}" for line, _ in rows if line not in body]
    if headings:
        del titles[start - 1]
    top = headings or [str(number + 1) for number in range(max(map(len, body.values())))]
    columns = [Column(heading, cells) for heading, *cells in zip_longest(top, *body.values(), fillvalue="")]
    return Sheet(path, columns, list(body), bool(headings), {"titles or headings": titles}, names_image)


def _headings(rows: list[list[str]], names_image: NamesImage, usual: re.Pattern[str]) -> tuple[list[str], int]:
    """The headings, if there are any, and the position of the first row below them. Titles above are passed over."""
    widths = Counter(map(len, reversed(rows)))
    width = max(widths, key=widths.__getitem__, default=0)
    first_path = next((i for i, cells in enumerate(rows) if any(map(has_image_suffix, cells))), None)
    first = 1 if first_path is None else first_path
    for position in range(len(rows)) if first_path is None else reversed(range(first_path)):
        cells = rows[position]
        is_title = width > 1 and len(cells) == 1 and position + 1 != first_path
        if first_path is None and any(map(names_image, cells)):
            first = position
            break
        if not is_title and any(usual.fullmatch(plain(cell)) for cell in cells):
            return cells, position + 1
    has_headings = 0 < first <= len(rows) and len(rows[first - 1]) >= width
    return rows[first - 1] if has_headings else [], first


def _delimiter(lines: list[str]) -> str | None:
    """None for one column, or for cells parted by spaces.

    The sniffer is shown the top of the table alone, since rows may differ in length, and hold lists or decimal commas.
    """
    lines = [line for line in lines[:TOP_LINES] if line.strip()]
    first_path = next((number for number, line in enumerate(lines) if _PATH_END.search(line)), 0)
    tops = [line[: end.end()] if (end := _PATH_END.search(line)) else line for line in lines]
    tops = tops[max(first_path - 1, 0) :]
    for line, below in zip(tops, tops[1:] or tops, strict=False):
        # A title has no delimiter in common with the line below it.
        if shared := [mark for mark in DELIMITERS if mark in line and mark in below]:
            sniffer = csv.Sniffer()
            sniffer.preferred = shared
            return sniffer.sniff(line, "".join(shared)).delimiter
    return None


def _text_rows(lines: list[str], path: Path, names_image: NamesImage) -> Iterator[Row]:
    if not (delimiter := _delimiter(lines)):
        yield from enumerate((_spaced_cells(line, names_image) for line in lines), 1)
        return
    # A lenient reader lets an unclosed quote swallow the rows below it.
    has_open_quote = any(line.count('"') % 2 for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=has_open_quote)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if len(cells) == 1 and (end := _PATH_END.search(cells[0])) and end[2]:
                raise InputError(
                    f"{path}, line {reader.line_num} is a single cell with {end[2]!r} after its path, in a table that "
                    f"is parted by {delimiter!r}. Use one delimiter throughout, and put no whole row in quotes."
                )
            yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote above it.") from None


def _spaced_cells(line: str, names_image: NamesImage) -> list[str]:
    """Of such as `my photos/7.png golden retriever`, in which only the extension shows where the path ends."""
    line = re.sub(r'"([^"]*)"', r"\1", line) if line.startswith('"') else line
    if not (end := _PATH_END.search(line)):
        words = line.split()
        return [line.strip()] if len(words) > 1 and names_image(line.strip()) else words
    words = line[end.end() :].split()
    split = [words.pop()] if len(words) > 1 and split_kind(words[-1]) else []
    are_numbers = all(re.fullmatch(r"[\d.-]+", word) for word in words)
    return [line[: end.end(1)].strip(), *(words if are_numbers else [" ".join(words)]), *split]


def _json_rows(lines: list[str], path: Path) -> Iterator[Row]:
    """An object on each line, under a row of all their keys."""
    records = {}
    for number, line in enumerate(lines, 1):
        with suppress(ValueError):
            records[number] = parse_json(line)
        if line.strip() and not isinstance(records.get(number), dict):
            raise InputError(f"{path}, line {number} is not a JSON object. Mend or remove it.")
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    yield 0, keys
    for number, record in records.items():
        yield number, ["" if record.get(key) is None else str(record[key]).strip() for key in keys]
