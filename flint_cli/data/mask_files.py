"""Telling masks from the photos that they lie among."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from flint_cli.data.images import open_image
from flint_cli.support.errors import InputError

_WORDS = "masks?|seg|segmentations?|gt|ground[ _-]?truth|labels?|roi|annotations?|trimaps?"
SUFFIX = re.compile(rf"[ _.-]({_WORDS})([ _-]?\d+)?$", re.IGNORECASE)
_PREFIX = re.compile(rf"^({_WORDS})[ _.-]", re.IGNORECASE)
_FOLDER = re.compile(rf"(.*[ _-])?({_WORDS})", re.IGNORECASE)
# A mask is so many flat shades nearly everywhere, even as a JPEG.
MOST_SHADES = 24
FLAT_SHARE = 0.9
TRIED = 5


def masks_among(paths: list[Path]) -> dict[Path, list[Path]]:
    """The masks of each photo: files named after it with a word such as `mask`, or in a folder such as `masks/`.

    Photos of people in masks are named alike, so a few files of each folder must also look the part.
    """
    photos = defaultdict(list)
    for path in paths:
        photos[path.stem].append(path)
    pairs = defaultdict(list)
    for path in paths:
        if photo := _photo_of(path, photos):
            pairs[path.parent].append((photo, path))
    found = defaultdict(list)
    for some in pairs.values():
        tried = some[:: len(some) // TRIED + 1]
        if all(_shades(mask) <= min(MOST_SHADES, _shades(photo) / 2) for photo, mask in tried):
            for photo, mask in some:
                found[photo].append(mask)
    return dict(found)


def _bare(stem: str) -> str:
    return _PREFIX.sub("", SUFFIX.sub("", stem))


def _photo_of(mask: Path, photos: dict[str, list[Path]]) -> Path | None:
    """Beside the mask; else where the path is the same but for the masks' folder."""
    stem = _bare(mask.stem)
    alike = [photo for photo in photos.get(stem, ()) if photo != mask]
    if stem != mask.stem and (beside := [photo for photo in alike if photo.parent == mask.parent]):
        return beside[0]
    folders = mask.parent.parts
    for place in range(max(len(folders) - 2, 0), len(folders)) if alike else ():
        if _FOLDER.fullmatch(folders[place]):
            rest = folders[:place] + folders[place + 1 :]
            for photo in alike:
                own = photo.parent.parts
                if own != folders and rest in (own, own[:place] + own[place + 1 :]):
                    return photo
    return None


def _shades(path: Path) -> int:
    """How many shades it takes to cover nearly all of an image."""
    with suppress(InputError):
        small = open_image(path, background="black", extra_bands=None).resize((64, 64), Image.Resampling.NEAREST)
        counts = np.sort(np.bincount(np.asarray(small.convert("L")).ravel()))[::-1]
        return int(np.searchsorted(counts.cumsum(), FLAT_SHARE * counts.sum())) + 1
    return 256
