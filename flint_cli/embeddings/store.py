"""Vectors that a helper model has computed, kept in the user's cache by a digest of what they are of."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from flint_cli.support.distributed import rank
from flint_cli.support.errors import InputError
from flint_cli.support.files import cache_folder
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors

# The newest are kept. That is 77 MB of the default model's.
MOST_KEPT = 50_000
# A file is written whole, so it waits until this share of it is new. An interruption loses no more than that.
UNSAVED_SHARE = 0.05


class VectorStore:
    """One file of the cache. A `private` one is only read."""

    def __init__(self, folder: str, name: str, private: bool = False):
        self.path = cache_folder() / folder / f"{name}.safetensors"
        self.is_written = not private and rank() == 0
        self.known = read_vectors(self.path)
        self.saved = len(self.known)

    def vectors(self, keys: list[int], compute: Callable[[list[int]], Tensor]) -> Tensor:
        """One (n, ...) for each key. `compute` gives those that are not known, by their places among the `keys`."""
        if missing := [place for place, key in enumerate(keys) if key not in self.known]:
            self.known.update(zip((keys[place] for place in missing), compute(missing), strict=True))
            self.save(UNSAVED_SHARE)
        return torch.stack([self.known[key] for key in keys])

    def save(self, new_share: float = 0) -> None:
        if not self.is_written or len(self.known) - self.saved <= new_share * self.saved:
            return
        self.saved = len(self.known)
        keys, vectors = zip(*list((read_vectors(self.path) | self.known).items())[-MOST_KEPT:], strict=True)
        try:
            write_tensors(self.path, {"keys": torch.tensor(keys), "vectors": torch.stack(vectors)})
        except OSError as error:
            log.warning(f"Cannot keep vectors in {self.path.parent}: {error.strerror}. Set FLINT_CACHE to a folder.")
            self.is_written = False


def read_vectors(path: Path) -> dict[int, Tensor]:
    try:
        stored = read_tensors(path)
    except InputError:
        return {}
    return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))


def key_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


def image_key(pixels: Tensor) -> int:
    """Of pixels of any shape in [0, 1]."""
    return key_of((pixels * 255).round().byte().cpu().numpy().tobytes())
