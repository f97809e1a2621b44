"""Labels from a table that lies in or beside a flat folder of images, as Roboflow and Hugging Face export them."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.folders import entries
from flint_cli.data.samples import UNLABELLED, Samples, Source, sample_indices
from flint_cli.data.split_names import split_name
from flint_cli.data.table import read_table
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import read_text
from flint_cli.support.progress import log

SUFFIXES = (".csv", ".tsv", ".jsonl")
# A table is about a folder if it names most of so many of its images.
TRIED = 20


@dataclass
class SplitTables:
    """It gathers the `order` of classes, and the `flags`, of the tables that it has read."""

    root: Path
    settings: Data
    order: list[str] = field(default_factory=list)
    flags: tuple[str, ...] = ()

    def table_of(self, samples: Samples) -> Path | None:
        """The nearest table that lists `samples`, unless class folders label them."""
        if len(samples.classes) > 1 or not samples.are_files:
            return None
        home = Path(os.path.commonpath([path.parent for path in samples.images]))
        for folder in [place for place in (home, *home.parents) if place.is_relative_to(self.root)]:
            tables = [path for path in entries(folder) if path.suffix.lower() in SUFFIXES and _lists(path, samples)]
            tables = [path for path in tables if _may_be_for(path, home.relative_to(self.root))]
            if len(tables) > 1:
                names = listing(table.name for table in tables)
                raise InputError(f"{names} in {folder} all list its images. Pass the one with the labels as --data.")
            if tables:
                return tables[0]
        return None

    def label(self, samples: Samples) -> Samples:
        table = self.table_of(samples)
        if table is None:
            return samples
        source = read_table(table, self.settings)
        self.order += [name for name in source.order or () if name not in self.order]
        self.flags = source.flags
        if source.train.ticks is not None:
            return _ticked(samples, source)
        known = _labels(source)
        names = [known.get(os.path.realpath(path)) for path in samples.images]
        if not any(names):
            return samples
        kept = [(path, name) for path, name in zip(samples.images, names, strict=True) if name]
        if len(kept) < len(names):
            log.warning(f"Left out {len(names) - len(kept):,} images in {samples.origin} that {table} does not label.")
        labelled = Samples.of_files([path for path, _ in kept], [name for _, name in kept], Path(samples.origin))
        columns = _columns(source, [os.path.realpath(path) for path, _ in kept])
        return replace(labelled, masks=samples.masks, columns=columns, group_column=source.train.group_column)


def _may_be_for(table: Path, folder: Path) -> bool:
    """train.csv and test.csv may both name 0.png, and a competition's sample submission names its test images."""
    splits = {found[0] for part in folder.parts if (found := split_name(part))}
    named = split_name(table.stem)
    return "submission" not in table.stem.lower() and (not splits or not named or named[0] in splits)


def _ticked(samples: Samples, source: Source) -> Samples:
    """`samples` with the ticks of a table's `source`, and unknown ones for the images that it does not list."""
    parts = [part for part in (source.train, source.test) if part]
    known = {os.path.realpath(path): row for part in parts for path, row in zip(part.images, part.targets, strict=True)}
    unknown = np.full(len(source.train.classes), UNLABELLED)
    ticks = np.array([known.get(os.path.realpath(path), unknown) for path in samples.images[samples.rows]])
    return samples.with_ticks(ticks, source.train.classes)


def _labels(source: Source) -> dict[str, str]:
    return {
        os.path.realpath(path): part.classes[label]
        for part in (source.train, source.test)
        if part
        for path, label in zip(part.images, part.labels, strict=True)
        if label != UNLABELLED
    }


def _columns(source: Source, paths: list[str]) -> dict[str, np.ndarray]:
    """The table's other columns, each with a value (n,) for each of the `paths`."""
    parts = [part for part in (source.train, source.test) if part]
    places = {os.path.realpath(path): row for row, path in enumerate(path for part in parts for path in part.images)}
    rows = [places[path] for path in paths]
    return {name: np.concatenate([part.columns[name] for part in parts])[rows] for name in source.train.columns}


def _lists(table: Path, samples: Samples) -> bool:
    """By file names, or by bare ids, all of which must then be there."""
    try:
        text = read_text(table)
    except InputError:
        return False
    if re.search(r"x_?min", text.partition("\n")[0], re.IGNORECASE):
        return False  # Boxes.
    paths = samples.images[sample_indices(len(samples), TRIED, 0)]
    cells = set(re.split(r'\s*[,;\t|"\n]\s*', text))
    return bool(np.mean([path.name in text for path in paths]) > 0.5) or all(path.stem in cells for path in paths)
