"""Finding an image by the end of its path, with or without its extension."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from flint_cli.data.labels import as_number


class ImageIndex:
    def __init__(self, paths: Iterable[Path]):
        self.by_name: dict[str, list[Path]] = defaultdict(list)
        self.by_number: dict[object, list[Path]] = defaultdict(list)
        for path in paths:
            for name in {path.name, path.stem}:
                self.by_name[_composed(name)].append(path)
            if path.stem.isdecimal():
                self.by_number[int(path.stem)].append(path)

    def find(self, text: str) -> list[Path]:
        """The images that `cat/7.png`, `7.png` or `7` could mean. Spreadsheets turn the id `007` into `7`."""
        *folders, name = PurePosixPath(_composed(text).replace("\\", "/")).parts or ("",)
        found = self.by_name.get(name) or self.by_number.get(as_number(name), [])
        if not folders:
            return found
        return [path for path in found if list(map(_composed, path.parent.parts[-len(folders) :])) == folders]


def written_path(text: str, folder: Path) -> Path:
    """The path in a table's cell, which may have been written on Windows, taken as relative to `folder`."""
    text = text.replace("\\", "/")
    return Path(text).expanduser() if text.startswith("~/") else folder / text


def _composed(text: str) -> str:
    """macOS stores accents in file names decomposed; people type them composed."""
    return unicodedata.normalize("NFC", text)
