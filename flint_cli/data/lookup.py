"""Which image a table's cell or an annotation means: by its path or the end of it, with or without its extension."""

import copy
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from flint_cli.data.formats import has_image_suffix
from flint_cli.data.labels import as_number
from flint_cli.data.samples import Samples
from flint_cli.data.split_names import split_kind, splits_named
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ledger import account

# As in train/images/cat/7.png. Folders further up say where the data is kept, not which image is meant.
TELLING_DEPTH = 3
SPLITS = {"train", "val", "test"}


class ImageIndex:
    """It goes through the `paths` only when it is first asked, since listing a folder can take long."""

    def __init__(self, paths: Iterable[Path]):
        self.paths = paths

    @cached_property
    def _by_name(self) -> dict[object, list[Path]]:
        found: dict[object, list[Path]] = defaultdict(list)
        for path in self.paths:
            for name in {composed(path.name), composed(path.stem)}:
                found[name].append(path)
            if path.stem.isdecimal():
                found[int(path.stem)].append(path)
        return found

    def find(self, text: str) -> list[Path]:
        """The images that `cat/7.png`, `7.png` or `7` could mean. Spreadsheets turn the id `007` into `7`."""
        *folders, name = PurePosixPath(composed(text).replace("\\", "/")).parts or ("",)
        found = self._by_name.get(name) or self._by_name.get(as_number(name), [])
        if not folders:
            return found
        return [path for path in found if list(map(composed, path.parent.parts[-len(folders) :])) == folders]


class ImageFiles:
    """It knows every image listed with the `parts`, so that a name shared with one that is not used is seen to be."""

    def __init__(self, parts: Sequence[Samples], table_folder: Path, origin: Path | None = None):
        origin = origin or Path(parts[0].origin)
        images = [image for part in parts if part.are_files for image in part.images]
        self.folders = (table_folder, origin.parent if origin.is_file() else origin, Path())
        self.names = {_absolute(image): str(image) for image in images}
        self.real_names = {os.path.realpath(image): str(image) for image in images}
        self.arrays = {name for part in parts if not part.are_files for name in part.names}
        self.index = ImageIndex(self.names)

    def find(self, text: str) -> list[str]:
        """The names of the images that `text` could mean. A whole path is surer than the end of one."""
        if text in self.arrays:
            return [text]
        for folder in self.folders:
            path = written_path(text, folder)
            if name := self.names.get(_absolute(path)) or self.real_names.get(os.path.realpath(path)):
                return [name]
        return [self.names[path] for path in self.index.find(text)]

    def on_disk(self, text: str) -> list[str]:
        """The file whose whole path `text` is, even if it is none of the images."""
        return [str(path) for folder in self.folders if (path := written_path(text, folder)).is_file()][:1]


def written_path(text: str, folder: Path) -> Path:
    """The path in a table's cell, which may have been written on Windows, taken as relative to `folder`."""
    text = text.replace("\\", "/")
    return Path(text).expanduser() if text.startswith("~/") else folder / text


def _absolute(path: Path) -> Path:
    """With links left as they are, since a table may name the link."""
    return Path(os.path.normpath(path.absolute()))


def composed(text: str) -> str:
    """macOS stores accents in file names decomposed; people type them composed."""
    return unicodedata.normalize("NFC", text)


class Matcher:
    """It knows every image listed with the sets, so that a name shared with one that is not audited is seen to be."""

    def __init__(self, given: Path, parts: Sequence[Samples]):
        home = given if given.is_dir() else given.parent
        self.given = given
        self.is_folder = given.is_dir()
        self.wanted = {name for part in parts for name in part.names}
        self.files = ImageFiles(parts, home, home)
        parents = {path.parent for path in self.files.names}
        self.places = {parent: _meanings(parent.parts) for parent in parents}
        # The given folder's own place tells too: labels/test/ is for images/test/.
        apart = os.path.relpath(home, os.path.commonpath(parents))
        self.home_folders = Path(apart).parts[-2:] if self.is_folder else ()
        self.telling = _meanings(folder for parent in parents for folder in parent.parts[-TELLING_DEPTH:])
        if self.telling & SPLITS:
            self.telling |= SPLITS

    def for_file(self, path: Path) -> "Matcher":
        """For a file in the given folder. Its name and place say which split it is about, as in instances_val.json."""
        matcher = copy.copy(self)
        matcher.home_folders = (*self.home_folders, *splits_named(path.relative_to(self.given)))
        return matcher

    def find(self, text: str) -> list[str]:
        """The images that `text` could mean. Its extension and leading folders may be those of another copy."""
        if not self.is_folder and (found := self.files.find(text)):
            return found
        *folders, name = PurePosixPath(text.replace("\\", "/")).parts or ("",)
        stem = Path(name).stem if has_image_suffix(name) else name
        paths = self.files.index.find(name) or self.files.index.find(stem)
        # dog/7 is never cat/7.png, even where dog/7.png is missing.
        telling = _meanings([*self.home_folders, *folders]) & self.telling
        return [self.files.names[path] for path in paths if telling <= self.places[path.parent]]

    def match(self, texts: Iterable[str]) -> dict[str, str]:
        """The name of the image for each of `texts` that means a wanted one."""
        meant: dict[str, str] = {}
        for text in dict.fromkeys(texts):
            found = self.find(text)
            if self.wanted.isdisjoint(found):
                continue
            if len(found) > 1:
                raise InputError(
                    f"{self.given}: '{text}' is ambiguous: it could be {listing(found, 3)}. "
                    "Put the annotations in subfolders like those of the images, or give more of each image's path."
                )
            if meant.setdefault(found[0], text) != text:
                raise InputError(
                    f"{self.given}: both '{meant[found[0]]}' and '{text}' match {found[0]}. "
                    "Keep the one that is for this image, or give both the same name and folder."
                )
        return {text: name for name, text in meant.items()}

    def match_files(self, files: Iterable[Path], ending: re.Pattern[str] | None = None) -> dict[str, list[Path]]:
        """The files that are named after each wanted image, perhaps with an `ending`. They enter the ledger."""
        by_text = defaultdict(list)
        for path in files:
            text = path.relative_to(self.given).with_suffix("").as_posix()
            by_text[ending.sub("", text) if ending and not self.find(text) else text].append(path)
        matched = {name: by_text.pop(text) for text, name in self.match(by_text).items()}
        if matched:
            unused = {"named after none of these images": chain.from_iterable(by_text.values())}
            account(self.given, "annotation files", sum(map(len, matched.values())), unused)
        return matched


def _meanings(folders: Iterable[str]) -> set[str]:
    """One spelling for each split, so that training/ goes with train/."""
    return {split_kind(folder) or folder for folder in folders}
