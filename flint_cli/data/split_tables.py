"""Tables among a folder's images that label them or divide them into splits."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.annotations.readers import is_box_table, is_coco, read_coco
from flint_cli.data.folders import Contents
from flint_cli.data.labels import in_order
from flint_cli.data.lookup import ImageIndex, Matcher
from flint_cli.data.samples import BY_ALPHABET, BY_NUMBERS, Samples, Source, sample_indices
from flint_cli.data.split_names import pair_splits, split_name, splits_named
from flint_cli.data.table import TABLE_SUFFIXES, read_table
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import read_text
from flint_cli.support.ledger import strike
from flint_cli.support.progress import log

# A table is about some images if it names most of so many of them.
TRIED = 20
_CELL_END = re.compile(r'\s*[,;\t|"\n]\s*')


@dataclass
class SplitTables:
    """It notes the tables that it has `read`, the images that they left `unlisted`, and how they `ordered` classes."""

    contents: Contents
    settings: Data
    read: list[Path] = field(default_factory=list)
    unlisted: dict[str, list[Path]] = field(default_factory=dict)
    ordered: Source | None = None

    @cached_property
    def tables(self) -> list[Path]:
        """A text file is more often a note, or one image's boxes."""
        tables = [path for path in self.contents.others if path.suffix.lower() in set(TABLE_SUFFIXES) - {".txt"}]
        return [path for path in tables if "submission" not in path.stem.lower()]

    def of_splits(self) -> tuple[Path | None, list[Path]]:
        """The tables named after splits, as `pair_splits` gives them. The root stands for all other images."""
        tables = [path for path in self.contents.others if path.suffix.lower() in (*TABLE_SUFFIXES, ".json")]
        tables = [path for path in tables if (found := split_name(path.stem)) and not found[1].isdecimal()]
        index = ImageIndex(self.contents.images)
        stems = {path.stem for path in self.contents.images}
        by_folder = defaultdict(list)
        for table in tables:
            if table.stem not in stems and (is_coco(table) if table.suffix == ".json" else _is_list_of(table, index)):
                by_folder[table.parent].append(table)
        pairs = [pair for pair in map(pair_splits, by_folder.values()) if pair[1]]
        if len(pairs) > 1:
            names = listing(tests[0] for _, tests in pairs)
            raise InputError(f"{names} each list test images. Keep one set of lists, or pass a table as --data.")
        return (pairs[0][0] or self.contents.root, pairs[0][1]) if pairs else (None, [])

    def listed_in(self, table: Path, whole: Samples) -> Samples:
        """The images that a split's `table` lists, of the `whole` folder. Class folders beat bare numbers."""
        if is_coco(table):
            annotated = read_coco(table, Matcher(table, [whole])).regions
            return whole.only(np.flatnonzero([str(path) in annotated for path in whole.images]))
        source = self._source(table)
        if not all(name.isdecimal() for name in source.train.classes) or (source.order and len(whole.classes) < 2):
            return self._adopted(source)
        return self.label(_among(whole, source.train.images), kinds=())

    def label(self, samples: Samples, kinds: Collection[str] | None = None, in_own_order: bool = False) -> Samples:
        """By the nearest table that lists `samples`, unless class folders label them.

        A table that is named after a split must be of one of the `kinds`, which by default the folder's name gives.
        """
        if len(samples.classes) > 1 or not (table := self._table_of(samples, kinds)):
            return samples
        source = self._source(table, in_own_order)
        listed = _among(source.train, samples.images)
        if not (listed.has_labels or in_own_order):
            return samples
        left_out = ImageIndex(set(samples.images) - set(listed.images))
        for other in self.tables if in_own_order else ():
            if other not in self.read and _is_list_of(other, left_out):
                raise InputError(
                    f"{other} lists images that {table.name} does not. If it is the test split, name the tables "
                    "train and test. Otherwise pass one table as --data."
                )
        if len(listed) < len(samples):
            count = len(samples) - len(listed)
            log.warning(f"Left out {count:,} images in {samples.origin} that {table} does not label.")
            self.unlisted.setdefault(f"not labelled in {table.name}", []).extend(samples.images)
        whole = self._adopted(source)
        return whole if in_own_order else replace(listed, origin=samples.origin)

    def _source(self, table: Path, may_lack_files: bool = False) -> Source:
        no_labels = self.ordered.train.columns if self.ordered else ()
        source = read_table(table, self.settings, self.contents.images, no_labels)
        self.read.append(table)
        lost = [path for path in source.train.images if not path.exists()]
        if lost and not (self.settings.skip_bad or may_lack_files):
            raise InputError(
                f"{table} lists {len(lost):,} images that do not exist, such as {lost[0]}. "
                "Mend or remove those rows, or skip them with --skip-bad."
            )
        strike("missing", lost)
        return source

    def _adopted(self, source: Source) -> Samples:
        order = list(dict.fromkeys([*((self.ordered and self.ordered.order) or ()), *(source.order or ())]))
        if order != (self.ordered or source).order and source.ordered_by in (BY_ALPHABET, BY_NUMBERS):
            order = in_order({name: name for name in order})
        self.ordered = replace(self.ordered or source, order=order)
        return source.train

    def _table_of(self, samples: Samples, kinds: Collection[str] | None) -> Path | None:
        """train.csv and test.csv may both name 0.png."""
        home = Path(os.path.commonpath([path.parent for path in samples.images]))
        if kinds is None:
            kinds = splits_named(home.relative_to(self.contents.root)) or ("train", "val", "test")
        tables = [path for path in self.tables if not (named := split_name(path.stem)) or named[0] in kinds]
        for folder in (home, *home.parents):
            found = [table for table in tables if table.parent == folder and _lists(table, samples)]
            if len(found) > 1:
                names = listing(table.name for table in found)
                raise InputError(f"{names} in {folder} all list its images. Pass the one with the labels as --data.")
            if found:
                return found[0]
        return None


def _among(samples: Samples, paths: np.ndarray) -> Samples:
    """Those of the `samples` that are at these `paths` (n,), in that order."""
    rows = {os.path.realpath(path): row for row, path in enumerate(samples.images)}
    found = [rows.get(os.path.realpath(path)) for path in paths]
    return samples.only(np.array([row for row in found if row is not None], np.int64))


def _text(table: Path) -> str:
    return "" if is_box_table(table) else read_text(table, errors="replace")


def _lists(table: Path, samples: Samples) -> bool:
    """By file names, or by bare ids, all of which must then be there."""
    text = _text(table)
    paths = samples.images[sample_indices(len(samples), TRIED, 0)]
    cells = set(_CELL_END.split(text))
    names = [re.escape(path.name) for path in paths]
    are_named = [bool(re.search(rf"{name}(?<![\w.-]{name})", text)) for name in names]  # 2.png is not 12.png.
    return bool(np.mean(are_named) > 0.5) or all(path.stem in cells for path in paths)


def _is_list_of(table: Path, index: ImageIndex) -> bool:
    """Whether most of its last lines name an image. A log of epochs and losses does not."""
    lines = _text(table).strip().splitlines() or [""]
    cells = [[*_CELL_END.split(line), *line.split()[:1]] for line in lines[-TRIED:]]
    is_log = not {"epoch", "loss", "step"}.isdisjoint(_CELL_END.split(lines[0].lower()))
    return not is_log and sum(any(map(index.find, own)) for own in cells) >= len(cells) / 2
