"""A table of images and labels as a data source."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.columns import LABEL_HEADINGS, find_columns, group_column, mark_columns, other_values, read_splits
from flint_cli.data.folders import image_files
from flint_cli.data.formats import has_image_suffix
from flint_cli.data.labels import plain
from flint_cli.data.lookup import ImageIndex, written_path
from flint_cli.data.samples import BY_ALPHABET, BY_NUMBERS, UNLABELLED, Samples, Source
from flint_cli.data.sheet import Column, Sheet, read_sheet
from flint_cli.data.split_names import split_kind, split_name
from flint_cli.data.table_labels import TableLabels, read_labels
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ledger import account
from flint_cli.support.progress import log

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".lst", ".list", ".jsonl")
# A table is refused if this many files of its first rows are missing, without reading the rest.
MOST_MISSING = 100
FIRST_ROWS = 2000


def read_table(path: Path, settings: Data, images: list[Path] | None = None, no_labels: Collection[str] = ()) -> Source:
    """All its rows as one split, for `Source.by_split`. Ids name `images`, or else those below the table's folder.

    The columns headed `no_labels` are known to hold something else.
    """
    index = ImageIndex(images or image_files(path.parent))
    given = [settings.columns.path, *(settings.columns.label or [])]
    expected = [*LABEL_HEADINGS, *(re.escape(plain(name)) for name in given if name)]
    if not settings.skip_bad:
        _refuse_if_lost(read_sheet(path, index.find, expected, FIRST_ROWS), index)
    sheet = read_sheet(path, index.find, expected)
    image, split, columns, are_ragged = find_columns(sheet, settings, no_labels)
    splits = read_splits(sheet, split)
    labels = read_labels(sheet, columns, are_ragged, settings)
    are_several = labels.targets.ndim == 2
    names = np.full(len(splits), "", object) if are_several else labels.targets
    kept = np.arange(len(splits))
    if columns and not are_several:
        kept = _labelled_rows(sheet, columns, names, splits, settings.skip_bad)
    files = _files(sheet, image, index, {row: (splits[row], names[row]) for row in kept.tolist()}, settings.skip_bad)
    group = group_column(sheet, settings.columns.group, 0 if are_several else len(labels.classes))
    others = other_values(sheet, [image, split, *columns], group)
    samples = replace(
        Samples.of_files(files, names[kept].tolist(), path),
        columns={heading: values[kept] for heading, values in others.items()},
        group_column=group.heading if group else None,
        splits=splits[kept],
    )
    if are_several:
        samples = replace(samples.with_ticks(labels.targets, labels.classes), covers=None if labels.are_lists else ())
        places = np.argwhere(labels.targets == UNLABELLED).tolist()
        unknown = [f"{labels.classes[c]} on line {sheet.lines[row]}" for row, c in places]
        account(path, "labels", labels.targets.size - len(unknown), {"unknown": unknown})
    unlabelled = [f"line {line}" for line in np.delete(sheet.lines, kept)]
    account(path, "rows", files, {"without a label": unlabelled, **sheet.passed_over})
    reading = f"{_describe_labels(columns, labels)} and {_describe_splits(split, kept[splits[kept] != 'train'])}"
    log.info(f"Data: {path.name}, with images in the column {image}, {reading}")
    ordered_by = BY_NUMBERS if all(name.isdecimal() for name in labels.classes) else BY_ALPHABET
    ordered_by = "the table's columns" if len(columns) > 1 and not labels.are_lists else ordered_by
    flags = () if columns else tuple(column.heading for column in mark_columns(sheet.others(image, split)))
    return Source(samples, order=labels.classes, flags=flags, ordered_by=ordered_by)


def _labelled_rows(
    sheet: Sheet, columns: list[Column], labels: np.ndarray, splits: np.ndarray, skip_bad: bool
) -> np.ndarray:
    """Rows without a label are refused or skipped, unless they are a competition's test split, which has none."""
    is_labelled = labels != ""
    if not is_labelled.any() and (split_name(sheet.path.stem) or ["train"])[0] != "train":
        return np.arange(len(labels))
    needed = {"train", *splits[is_labelled]} if is_labelled.any() else set(splits)
    gaps = [row for row in np.flatnonzero(~is_labelled).tolist() if splits[row] in needed]
    if gaps:
        value = columns[0].cells[gaps[0]] if len(columns) == 1 else ""
        fault = f"'{value}' is a missing label" if value else "the label is empty"
        others = f" Other such lines: {listing((sheet.lines[row] for row in gaps[1:]), 9)}." if gaps[1:] else ""
        found = f"{sheet.at(gaps[0])}: {fault}.{others}"
        if not skip_bad or len(gaps) == len(labels) or ("train" in splits and "train" not in splits[is_labelled]):
            as_class = f" If '{value}' is a class, list it in --classes or data.classes." if value else ""
            raise InputError(f"{found} Fill in or remove such rows, or skip them with --skip-bad.{as_class}")
        log.warning(f"{found} Rows skipped: {len(gaps):,}.")
    return np.flatnonzero(is_labelled | (splits != "train") if needed == {"train"} else is_labelled)


def _root(table: Path, texts: list[str]) -> Path | None:
    """The folder that the paths are relative to. One serves all, so that a lost image is not taken from elsewhere."""
    folders = (table.parent, table.parent.parent)
    return next((folder for folder in folders if any(written_path(text, folder).is_file() for text in texts)), None)


def _refuse_if_lost(head: Sheet, index: ImageIndex) -> None:
    columns = head.image_columns()
    texts = columns[0].cells if len(columns) == 1 else []
    lost = [text for text in texts if text and not _root(head.path, [text]) and not index.find(text)]
    if len(lost) >= MOST_MISSING:
        raise InputError(
            f"{head.path} lists {len(lost):,} or more images that do not exist, such as "
            f"{listing(lost[:3])}. Paths are relative to the table's folder. Mend them, or pass --skip-bad."
        )


def _files(
    sheet: Sheet, column: Column, index: ImageIndex, rows: dict[int, tuple[str, str]], skip_bad: bool
) -> list[Path]:
    """The file of each of the `rows`, which come with their split and label."""
    table = sheet.path
    root = _root(table, column.cells)
    lines: dict[tuple[Path, str], int] = {}
    for row, (split, label) in rows.items():
        if not (text := column.cells[row]):
            raise InputError(f"{sheet.at(row)}: the path is empty. Fill it in or remove the row.")
        written = written_path(text, root or table.parent)
        is_id = not has_image_suffix(text) and not written.is_file()
        found = _nearest(index.find(text), table, text, split, label) if is_id or not root else []
        if len(found) > 1:
            raise InputError(
                f"{sheet.at(row)}: '{text}' could be any of {listing(found, 3)}. "
                "Give whole paths, or put the table in the folder of its images."
            )
        if is_id and not found and not skip_bad:
            raise InputError(
                f"{sheet.at(row)}: '{text}' is not the path of an image, nor the name of one in {table.parent}. "
                "Mend or remove the row, or choose a column with --set data.columns.path=HEADING."
            )
        # An image that is listed in two splits is counted later, with the other copies.
        line = sheet.lines[row]
        if (first := lines.setdefault((found[0] if found else written, split), line)) != line:
            raise InputError(f"{table}: lines {first} and {line} both list {text}. Keep one.")
    return [path for path, _ in lines]


def _nearest(found: list[Path], table: Path, text: str, split: str, label: str) -> list[Path]:
    """Of several images with the name: those beside the table, or in the folder of the row's split or label."""
    if len(found) < 2:
        return found
    own = split_name(table.stem)
    split = own[0] if own and split == "train" else split
    home = len(table.parent.parts)
    found = [path for path in found if path.parent == written_path(text, table.parent).parent] or found
    found = [path for path in found if path.is_relative_to(table.parent)] or found
    found = [path for path in found if split in set(map(split_kind, path.parent.parts[home:]))] or found
    return [path for path in found if label in path.parent.parts[home:]] or found


def _describe_labels(columns: list[Column], labels: TableLabels) -> str:
    several = "any number of " if labels.targets.ndim == 2 else ""
    parted = f" (parted by '{labels.separator}')" if labels.separator else ""
    return f"{several}labels in {listing(columns)}{parted}" if columns else "no labels"


def _describe_splits(column: Column | None, tested: np.ndarray) -> str:
    if column is None:
        return "no splits"
    names = " and ".join(sorted({column.cells[row] for row in tested}))
    return f"splits in {column}" + (f" (testing on {names})" if 0 < len(tested) < len(column.cells) else "")
