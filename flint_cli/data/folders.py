"""The files in a folder: which are images, which are their masks, and which are neither."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from flint_cli.data.formats import is_image
from flint_cli.data.images import open_image
from flint_cli.support.errors import InputError
from flint_cli.support.ledger import account
from flint_cli.support.ownership import is_run, written_by_flint

LITTER = ("__MACOSX", "@eaDir", "__pycache__", "lost+found", "$RECYCLE.BIN", "System Volume Information")
_WORDS = "masks?|seg|segmentations?|gt|ground[ _-]?truth|labels?|roi|annotations?|trimaps?"
MASK_SUFFIX = re.compile(rf"[ _.-]({_WORDS})([ _-]?\d+)?$", re.IGNORECASE)
_PREFIX = re.compile(rf"^({_WORDS})[ _.-]", re.IGNORECASE)
_FOLDER = re.compile(rf"(.*[ _-])?({_WORDS})", re.IGNORECASE)
# A mask is so many flat shades nearly everywhere, even as a JPEG.
MOST_SHADES = 24
FLAT_SHARE = 0.9
TRIED = 5
# As in masks/train/cat/7.png.
DEPTH = 3
Parts = tuple[str, ...]


def entries(folder: Path, litter: list[Path] | None = None) -> list[Path]:
    """A folder's contents in name order, without flint's own files. What systems leave behind goes to `litter`."""
    found = sorted(os.scandir(folder), key=lambda entry: entry.name)
    paths = [folder / entry.name for entry in found if not _is_litter(entry.name)]
    if litter is not None:
        litter += [folder / entry.name for entry in found if _is_litter(entry.name) and ".flint" not in entry.name]
    linked = [folder / entry.name for entry in found if entry.is_symlink()]
    own = written_by_flint(folder, paths) | {path for path in linked if _leads_back(path)}
    own |= {folder / entry.name for entry in found if entry.is_dir(follow_symlinks=False) and _holds_runs(entry.path)}
    return [path for path in paths if path not in own]


def files_below(folder: Path, litter: list[Path] | None = None, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """At any depth, following links but not in circles."""
    real = folder.resolve()
    for path in entries(folder, litter) if real not in parents else ():
        yield from files_below(path, litter, (*parents, real)) if path.is_dir() else [path]


def image_files(folder: Path) -> Iterator[Path]:
    return filter(is_image, files_below(folder))


def list_images(folder: Path) -> list[Path]:
    """All images but masks, with every file entered in the ledger."""
    contents = Contents.of(folder)
    contents.account(contents.images, {})
    return contents.images


@dataclass(frozen=True)
class Contents:
    """Every file below `root`. The `masks` are listed by their image, and the `others` are no images."""

    root: Path
    images: list[Path]
    masks: dict[Path, list[Path]]
    others: list[Path]
    litter: list[Path]

    @classmethod
    def of(cls, root: Path) -> "Contents":
        litter: list[Path] = []
        files = {path: is_image(path) for path in files_below(root, litter)}
        masks = _masks_among([path for path in files if files[path]])
        aside = {mask for found in masks.values() for mask in found}
        images = [path for path in files if files[path] and path not in aside]
        return cls(root, images, masks, [path for path in files if not files[path]], litter)

    def under(self, folder: Path) -> list[Path]:
        return below(folder, self.images)

    def account(self, used: Iterable[Path], reasons: Mapping[str, Iterable[Path]]) -> None:
        """A file that was not `used` is counted once, under the first reason that it has."""
        reasons = {
            "masks": [mask for found in self.masks.values() for mask in found],
            **reasons,
            "in no split or class that is used": self.images,
            "not images": self.others,
            "hidden or left by a system": self.litter,
        }
        used = list(dict.fromkeys(used))
        counted = set(used)
        unused = {}
        for reason, paths in reasons.items():
            unused[reason] = [path for path in dict.fromkeys(paths) if path not in counted]
            counted.update(unused[reason])
        account(self.root, "files", used, unused)


def below(folder: Path, paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.parts[: len(folder.parts)] == folder.parts]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in LITTER


def _leads_back(link: Path) -> bool:
    return Path(os.path.realpath(link.parent)).is_relative_to(os.path.realpath(link))


def _holds_runs(place: str) -> bool:
    """Whether a folder is a run, or a `runs/` with no other images."""
    folder = Path(place)
    return is_run(folder) or (folder.name == "runs" and next(image_files(folder), None) is None)


def _masks_among(paths: list[Path]) -> dict[Path, list[Path]]:
    """The masks of each photo: files named after it with a word such as `mask`, or in a folder such as `masks/`.

    Photos of people in masks are named alike, so a few files of each folder must also look the part.
    """
    photos = {(path.parent.parts, path.stem): path for path in reversed(paths)}
    siblings = defaultdict(set)
    for folders in {folders for folders, _ in photos}:
        for place, name in enumerate(folders):
            siblings[folders[:place]].add(name)
    pairs = defaultdict(list)
    for path in paths:
        if photo := _photo_of(path, photos, siblings):
            pairs[path.parent].append((photo, path))
    found = defaultdict(list)
    for some in pairs.values():
        tried = some[:: len(some) // TRIED + 1]
        if all(_shades(mask) <= min(MOST_SHADES, _shades(photo) / 2) for photo, mask in tried):
            for photo, mask in some:
                found[photo].append(mask)
    return dict(found)


def _photo_of(mask: Path, photos: dict[tuple[Parts, str], Path], siblings: dict[Parts, set[str]]) -> Path | None:
    """Beside the mask; else where the path is the same but for the masks' folder."""
    stem = _PREFIX.sub("", MASK_SUFFIX.sub("", mask.stem))
    if stem != mask.stem and (beside := photos.get((mask.parent.parts, stem))):
        return beside
    folders = mask.parent.parts
    for place in range(max(len(folders) - DEPTH, 0), len(folders)):
        if _FOLDER.fullmatch(folders[place]):
            before, after = folders[:place], folders[place + 1 :]
            others = sorted(siblings[before] - {folders[place]}, key=lambda name: (bool(_FOLDER.fullmatch(name)), name))
            for own in (before + after, *((*before, other, *after) for other in others)):
                if photo := photos.get((own, stem)):
                    return photo
    return None


def _shades(path: Path) -> int:
    """How many shades it takes to cover nearly all of an image."""
    with suppress(InputError):
        small = open_image(path, background="black", extra_bands=None).resize((64, 64), Image.Resampling.NEAREST)
        counts = np.sort(np.bincount(np.asarray(small.convert("L")).ravel()))[::-1]
        return int(np.searchsorted(counts.cumsum(), FLAT_SHARE * counts.sum())) + 1
    return 256
