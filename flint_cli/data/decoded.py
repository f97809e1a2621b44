"""Decoded pixels, kept in a nameless file, so that memory stays flat and a process decodes no image twice."""

import functools
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from flint_cli.data.images import Preprocessing
from flint_cli.data.samples import file_digest
from flint_cli.data.sketches import sketch_in_passing
from flint_cli.data.tensors import Transformed

MOST_BYTES = 2**31


class _Store:
    """The images that some `steps` gave, by their files' digests. Once it is full, it takes no more."""

    def __init__(self, steps: Preprocessing):
        self._shape = (*steps.size, steps.channels)
        self._room = min(MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        self._places: dict[int, int] = {}
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def get(self, digest: int) -> np.ndarray | None:
        if digest not in self._places:
            return None
        pixels = np.empty(self._shape, np.uint8)
        with self._lock:
            self._file.seek(self._places[digest])
            self._file.readinto(pixels.data)
        return pixels

    def put(self, digest: int, pixels: np.ndarray) -> None:
        # On a full disk, the image is decoded again when it is next wanted.
        with self._lock, suppress(OSError):
            place = self._file.seek(0, 2)
            if place + pixels.size <= self._room and self._file.write(pixels.tobytes()) == pixels.size:
                self._places[digest] = place


_store_for = functools.lru_cache(2)(_Store)


def decode_file(path: Path, steps: Preprocessing) -> np.ndarray:
    """uint8 (H, W, C)."""
    digest = file_digest(path)
    # The user's transform is known by its name alone, and its code may have changed since.
    store = None if isinstance(steps, Transformed) else _store_for(steps)
    if store and (known := store.get(digest)) is not None:
        return known
    image = steps.open(path)
    sketch_in_passing(image, digest, steps)
    pixels = steps.pixels(image)
    if store:
        store.put(digest, pixels)
    return pixels
