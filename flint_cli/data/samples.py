"""What a data source lists, before any image is decoded."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from flint_cli.data.threads import each_ahead

UNLABELLED = -1
# What gives a source's classes their order.
BY_NUMBERS = "the data's own numbers"
BY_LIST = "the data set's list of names"
BY_ALPHABET = "the alphabet"


@dataclass(frozen=True)
class Samples:
    """Images with their labels.

    `images` holds paths (n,) or pixels (n, height, width, channels) from 0 to 255. `rows` (N,) picks this set's
    images out of it, so that a subset copies nothing; `labels` (N,) index `classes`, or are UNLABELLED.
    `masks` are the files of masks that lie beside an image, and `annotations` is a folder of boxes that came with them.
    `columns` has a table's other columns, each (n,) like `images`, and the `group_column` among them says which images
    belong together, as those of one patient do. `splits` (n,) names each image's split as the data do, and `spare` are
    further splits, such as val/ beside test/.
    Where an image can have several classes it has no label, and `ticks` (n, C) has 1, 0 or −1 (unknown) for each.
    The labels speak of the classes in `covers` too, or with None of all, so those that they never name are absent.
    """

    images: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    classes: list[str]
    origin: str
    masks: Mapping[Path, list[Path]] = field(default_factory=dict)
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    group_column: str | None = None
    ticks: np.ndarray | None = None
    covers: tuple[str, ...] | None = ()
    annotations: Path | None = None
    splits: np.ndarray | None = None
    spare: tuple["Samples", ...] = ()

    @classmethod
    def of_files(cls, paths: Sequence[Path], names: Sequence[str] | None, origin: Path) -> "Samples":
        """An empty name is no label."""
        classes = sorted(set(names or ()) - {""})
        index = {name: i for i, name in enumerate(classes)}
        labels = np.array([index.get(name, UNLABELLED) for name in names or [""] * len(paths)], np.int64)
        return cls(np.array(paths, object), np.arange(len(paths)), labels, classes, str(origin))

    @classmethod
    def of_pixels(cls, pixels: np.ndarray, labels: np.ndarray, classes: list[str], origin: str) -> "Samples":
        """Of `pixels` (N, H, W, C) and `labels` (N,)."""
        return cls(pixels, np.arange(len(pixels)), labels.astype(np.int64), classes, origin)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def are_files(self) -> bool:
        return self.images.ndim == 1

    @property
    def labelled(self) -> bool:
        return bool((self.labels != UNLABELLED).all())

    @property
    def has_labels(self) -> bool:
        return bool((self.targets != UNLABELLED).any())

    @property
    def has_annotations(self) -> bool:
        return bool(self.masks or self.annotations)

    @property
    def targets(self) -> np.ndarray:
        """The `labels` (N,), or the `ticks` (N, C) where there are any."""
        return self.labels if self.ticks is None else self.ticks[self.rows]

    def column(self, heading: str) -> np.ndarray:
        """Each image's value (N,), or empty texts if there is no such column."""
        return self.columns[heading][self.rows] if heading in self.columns else np.full(len(self), "", object)

    @property
    def group_names(self) -> np.ndarray:
        return self.column(self.group_column) if self.group_column else np.full(len(self), "", object)

    @cached_property
    def groups(self) -> np.ndarray:
        """A number (N,) below N that images share only if they are of one group."""
        first: dict[str, int] = {}
        return np.array([first.setdefault(name, i) if name else i for i, name in enumerate(self.group_names)], np.int64)

    def name(self, index: int) -> str:
        row = self.rows[index]
        return str(self.images[row]) if self.are_files else f"{self.origin}#{row}"

    @property
    def names(self) -> list[str]:
        return list(map(self.name, range(len(self))))

    @property
    def class_names(self) -> np.ndarray:
        """Each image's class (N,), or an empty text where it has none."""
        return np.array([*self.classes, ""], object)[self.labels]

    def subset(self, indices: np.ndarray) -> "Samples":
        """The samples at `indices` (n,), in that order."""
        return replace(self, rows=self.rows[indices], labels=self.labels[indices])

    def only(self, indices: np.ndarray) -> "Samples":
        """The same, but with no trace of the other images."""
        rows = self.rows[indices]
        columns = {heading: values[rows] for heading, values in self.columns.items()}
        ticks, splits = (None if values is None else values[rows] for values in (self.ticks, self.splits))
        part = replace(self.subset(indices), images=self.images[rows], rows=np.arange(len(rows)))
        return replace(part, columns=columns, ticks=ticks, splits=splits)

    def renamed(self, names: Sequence[str | None], classes: list[str]) -> "Samples":
        """Give each present class a new name, and index `classes` instead. None drops the label."""
        if self.ticks is not None:
            is_absent = (self.targets != UNLABELLED).any(1, keepdims=True) & (self.covers is None)
            return self.merged([[name] if name else [] for name in names], classes, is_absent)
        index = {name: i for i, name in enumerate(classes)}
        table = [UNLABELLED if name is None else index[name] for name in names]
        return replace(self, labels=np.array([*table, UNLABELLED], np.int64)[self.labels], classes=classes)

    def merged(self, meant: list[list[str]], classes: list[str], is_absent: np.ndarray) -> "Samples":
        """With ticks for `classes`, of which each present class means some.

        Those that none means are unknown, except where `is_absent`, which broadcasts to (N, C).
        """
        own = self.targets
        ticks = np.full((len(self), len(classes)), np.where(is_absent, 0, UNLABELLED), np.int8)
        for c, name in enumerate(classes):
            if columns := [column for column, names in enumerate(meant) if name in names]:
                ticks[:, c] = np.where((own[:, columns] == 1).any(1), 1, own[:, columns].min(1))
        return self.with_ticks(ticks, classes)

    def with_ticks(self, ticks: np.ndarray, classes: list[str]) -> "Samples":
        """With these `ticks` (N, C) in place of any labels."""
        every = np.full((len(self.images), len(classes)), UNLABELLED, np.int8)
        every[self.rows] = ticks
        return replace(self, labels=np.full(len(self), UNLABELLED, np.int64), classes=classes, ticks=every)

    def digests(self) -> np.ndarray:
        """A number (N,) for each image that depends on its whole content alone."""
        if not self.are_files:
            return np.array([_number(self.images[row].tobytes()) for row in self.rows], "<i8")
        return np.fromiter(each_ahead(file_digest, self.images[self.rows]), "<i8")


def sample_indices(count: int, most: int | None, seed: int) -> np.ndarray:
    """A seeded, sorted sample (n,) of at most `most` of range(count)."""
    return np.sort(np.random.RandomState(seed).permutation(count)[:most])


def file_digest(path: Path) -> int:
    """One process reads a file for this only once, until the file changes."""
    try:
        status = path.stat()
        # A copy can keep a file's modification time, but not its change time.
        return _digest_at(str(path), status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return _number(b"unreadable")


@functools.lru_cache(2**19)
def _digest_at(path: str, size: int, *state: int) -> int:
    return _number(Path(path).read_bytes() + str(size).encode())


def _number(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


@dataclass(frozen=True)
class Source:
    """The splits found at a path. `named` is False where classes are bare numbers, as in IDX files.

    `order` is a table's own order of classes. Other sources go by their names. `flags` are the headings of its
    columns of 0 and 1, if they are not one-hot.
    """

    train: Samples
    test: Samples | None = None
    named: bool = True
    order: list[str] | None = None
    flags: tuple[str, ...] = ()
    ordered_by: str = BY_ALPHABET

    @property
    def parts(self) -> list[Samples]:
        return [part for part in (self.train, self.test) if part]

    def changed(self, change: Callable[[Samples], Samples]) -> "Source":
        return replace(self, train=change(self.train), test=change(self.test) if self.test else None)

    def by_split(self) -> "Source":
        """Of a table that was read as one split. Its validation and test rows together make the test split."""
        whole = self.train
        is_train = np.ones(len(whole), bool) if whole.splits is None else whole.splits == "train"
        if is_train.all() or not is_train.any():
            return self
        return replace(self, train=whole.only(np.flatnonzero(is_train)), test=whole.only(np.flatnonzero(~is_train)))
