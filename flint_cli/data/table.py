"""A table of images and labels as a data source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.columns import LABEL_HEADINGS, Columns, find_columns, flag_headings, read_labels, read_splits
from flint_cli.data.folders import image_files
from flint_cli.data.labels import in_order, missing_labels, one_spelling
from flint_cli.data.lookup import ImageIndex, written_path
from flint_cli.data.other_columns import column_values, group_column, other_columns
from flint_cli.data.samples import Samples, Source
from flint_cli.data.sheet import HEAD_LINES, Sheet, has_image_suffix, plain, read_sheet
from flint_cli.data.split_names import SplitKind, split_kind, split_name
from flint_cli.data.ticks import read_ticks
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".lst", ".list", ".jsonl")
# A table is refused as soon as this many of its files are missing, without looking for the rest.
MOST_MISSING = 100


@dataclass(frozen=True)
class _Entry:
    """A row: `image` as it is written, and no `label` if that is missing."""

    line: int
    image: str
    label: str | None
    split: SplitKind


def read_table(path: Path, settings: Data) -> Source:
    nearby = _Nearby(path)
    given = [settings.columns.path, *(settings.columns.label or [])]
    expected = [*LABEL_HEADINGS, *(re.escape(plain(name)) for name in given if name)]
    _refuse_if_lost(read_sheet(path, nearby.has, expected, HEAD_LINES), nearby, settings.skip_bad)
    sheet = read_sheet(path, nearby.has, expected)
    columns = find_columns(sheet, settings, nearby.has)
    labels = [""] * len(sheet.rows) if columns.several else read_labels(sheet, columns.labels)
    spellings = _spellings(labels, path, settings)
    entries = _entries(sheet, columns, [spellings.get(label) for label in labels])
    if columns.labels and not columns.several:
        entries = _with_labels(entries, sheet, columns, settings)
    files = _files(entries, nearby, settings.skip_bad)
    is_one_hot = len(columns.labels) > 1
    order = [sheet.headings[column] for column in columns.labels] if is_one_hot else in_order(spellings)
    train = [entry for entry in entries if entry.split == "train"]
    test = [entry for entry in entries if entry.split != "train"]
    others = other_columns(sheet, columns)
    group = group_column(sheet, settings.columns.group, len(order))
    if group is not None:
        others[sheet.headings[group]] = column_values(sheet, group)
    heading = None if group is None else sheet.headings[group]
    splits = [_samples(part, files, sheet, others, heading) for part in (train, test) if part]
    if columns.several:
        order, ticks = read_ticks(sheet, columns.labels)
        parts = zip(splits, filter(None, (train, test)), strict=True)
        splits = [samples.with_ticks(ticks[_rows_of(sheet, part)], order) for samples, part in parts]
    log.info(f"Data: {_describe(sheet, columns, entries)}")
    return Source(splits[0], splits[1] if len(splits) > 1 else None, order=order, flags=flag_headings(sheet, columns))


def _refuse_if_lost(head: Sheet, nearby: "_Nearby", skip_bad: bool) -> None:
    """Stop if the first rows of a long table show that its paths lead nowhere."""
    columns = head.image_columns(nearby.has)
    if len(columns) != 1 or len(head.rows) < MOST_MISSING or skip_bad:
        return
    folders = (nearby.table.parent, nearby.table.parent.parent)
    texts = head.values(columns[0])
    lost = [text for text in texts if not any(written_path(text, folder).is_file() for folder in folders)]
    if len(lost) >= MOST_MISSING:
        _refuse_missing([text for text in lost if text and not nearby.has(text)], nearby.table)


def _refuse_missing(missing: list[str], table: Path) -> None:
    if len(missing) >= MOST_MISSING:
        raise InputError(
            f"{table} lists {len(missing):,} or more images that do not exist, such as {listing(missing[:3])}. "
            "Paths are relative to the table's folder. Mend them, or skip them with --skip-bad."
        )


def _entries(sheet: Sheet, columns: Columns, labels: list[str | None]) -> list[_Entry]:
    splits: Sequence[SplitKind] = ["train"] * len(sheet.rows)
    if columns.split is not None:
        splits = read_splits(sheet, columns.split)
    entries = []
    for row, label, split in zip(sheet.rows, labels, splits, strict=True):
        if not row.cells[columns.image]:
            raise InputError(f"{sheet.path}, line {row.line}: the path is empty. Fill it in or remove the row.")
        entries.append(_Entry(row.line, row.cells[columns.image], label, split))
    return entries


def _spellings(labels: list[str], path: Path, settings: Data) -> dict[str, str]:
    """The class of each label that is not missing. Names in the recipe are classes, whatever they look like."""
    named = {*(settings.classes or ()), *settings.rename}
    missing = missing_labels(labels) - named
    return one_spelling((label for label in labels if label not in missing), path, named)


def _with_labels(entries: list[_Entry], sheet: Sheet, columns: Columns, settings: Data) -> list[_Entry]:
    """Rows without a label are refused or skipped, unless they are a competition's test split, which has none."""
    labelled = [entry for entry in entries if entry.label]
    splits = {entry.split for entry in labelled}
    gaps = [entry for entry in entries if not entry.label and (entry.split in splits or entry.split == "train")]
    if gaps:
        cells = next(row.cells for row in sheet.rows if row.line == gaps[0].line)
        value = cells[columns.labels[0]] if len(columns.labels) == 1 else ""
        fault = f"'{value}' is a missing label" if value else "the label is empty"
        others = f" Other such lines: {listing((entry.line for entry in gaps[1:]), 9)}." if gaps[1:] else ""
        found = f"{sheet.path}, line {gaps[0].line}: {fault}.{others}"
        if not settings.skip_bad or not labelled:
            as_class = f" If '{value}' is a class, list it in --classes or data.classes." if value else ""
            raise InputError(f"{found} Fill in or remove such rows, or skip them with --skip-bad.{as_class}")
        log.warning(f"{found} Rows skipped: {len(gaps):,}.")
    if splits == {"train"}:
        return [entry for entry in entries if entry.label or entry.split != "train"]
    return labelled or entries


class _Nearby:
    """The images in a table's folder, at any depth. They are listed only if the table's paths need it."""

    def __init__(self, table: Path):
        self.table = table

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(image_files(self.table.parent))

    def has(self, text: str) -> bool:
        return bool(self.index.find(text))

    def find(self, entry: _Entry) -> list[Path]:
        """Of several images with the entry's name: the one beside the table, or in the folder of its split or label."""
        found = self.index.find(entry.image)
        beside = written_path(entry.image, self.table.parent).parent
        own = split_name(self.table.stem)
        split = own[0] if own and entry.split == "train" else entry.split
        if len(found) > 1:
            found = [path for path in found if path.parent == beside] or found
            found = [path for path in found if split in map(split_kind, self._folders(path))] or found
            found = [path for path in found if entry.label in self._folders(path)] or found
        return found

    def _folders(self, path: Path) -> tuple[str, ...]:
        return path.parent.relative_to(self.table.parent).parts


def _files(entries: list[_Entry], nearby: _Nearby, skip_bad: bool) -> dict[int, Path]:
    """The file of each line. One folder serves the whole table, so that a lost image is not taken from elsewhere."""
    table = nearby.table
    folders = (table.parent, table.parent.parent)
    root = next((each for each in folders if any(written_path(entry.image, each).is_file() for entry in entries)), None)
    files = {}
    missing: list[str] = []
    lines: dict[tuple[Path, bool], int] = {}
    for entry in entries:
        written = written_path(entry.image, root or table.parent)
        is_id = not has_image_suffix(entry.image) and not written.is_file()
        found = _search(entry, nearby) if is_id or not root else None
        if is_id and not found and not skip_bad:
            raise InputError(
                f"{table}, line {entry.line}: '{entry.image}' is not the path of an image, nor the name of one in "
                f"{table.parent}. Mend or remove the row, or choose a column with --set data.columns.path=HEADING."
            )
        files[entry.line] = found or written
        if not skip_bad and not files[entry.line].is_file():
            missing.append(entry.image)
            _refuse_missing(missing, table)
        # An image that is listed in both splits is counted later, with the other copies.
        first = lines.setdefault((found or written, entry.split == "train"), entry.line)
        if first != entry.line:
            raise InputError(f"{table}: lines {first} and {entry.line} both list {entry.image}. Keep one.")
    return files


def _search(entry: _Entry, nearby: _Nearby) -> Path | None:
    found = nearby.find(entry)
    if len(found) > 1:
        raise InputError(
            f"{nearby.table}, line {entry.line}: '{entry.image}' could be any of {listing(found, 3)}. "
            "Give whole paths, or put the table in the folder of its images."
        )
    return found[0] if found else None


def _samples(
    entries: list[_Entry], files: dict[int, Path], sheet: Sheet, others: dict[str, np.ndarray], group: str | None
) -> Samples:
    """`others` are columns with a value for each of the sheet's rows."""
    labels = [entry.label for entry in entries if entry.label]
    samples = Samples.of_files([files[entry.line] for entry in entries], labels or None, sheet.path)
    rows = _rows_of(sheet, entries)
    return replace(samples, columns={heading: values[rows] for heading, values in others.items()}, group_column=group)


def _rows_of(sheet: Sheet, entries: list[_Entry]) -> np.ndarray:
    return np.searchsorted([row.line for row in sheet.rows], [entry.line for entry in entries])


def _describe(sheet: Sheet, columns: Columns, entries: list[_Entry]) -> str:
    labels = f"labels in {sheet.quoted(columns.labels)}" if columns.labels else "no labels"
    labels = f"any number of {labels}" if columns.several else labels
    splits = "no splits"
    if columns.split is not None:
        used = {entry.line for entry in entries if entry.split != "train"}
        tests = sorted({row.cells[columns.split] for row in sheet.rows if row.line in used})
        splits = f"splits in {sheet.quoted([columns.split])}"
        if 0 < len(used) < len(entries):
            splits += f" (testing on {' and '.join(tests)})"
    return f"{sheet.path.name}, with images in the column {sheet.quoted([columns.image])}, {labels} and {splits}"
