"""Samples as batches of pixels: held on the device when small, streamed from files when not."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from flint_cli.config.data import Data
from flint_cli.data.copies import copies_of, copy_sets, units
from flint_cli.data.decoded import decode_file
from flint_cli.data.images import Preprocessing, as_image
from flint_cli.data.samples import Samples
from flint_cli.data.sketches import sketch
from flint_cli.data.tensors import Transformed
from flint_cli.data.threads import ahead, worker_count
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ledger import strike
from flint_cli.support.progress import log, track
from flint_cli.support.sharing import gathered, on_rank_zero, own, shared

R = TypeVar("R")
BATCH_VARIABLE = "FLINT_INFERENCE_BATCH"
DIGESTS_AT_ONCE = 256


def to_float(pixels: Tensor) -> Tensor:
    """Pixels (N, H, W, C) from 0 to 255 to channels-last floats (N, C, H, W) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2) / 255


def fastest_batch(preprocessing: Preprocessing, device: torch.device) -> int:
    """On a CPU, small batches stay in cache and run faster."""
    pixels = 400_000 if device.type == "cpu" else 4_000_000
    most = 128 if device.type == "cpu" else 1024
    return max(1, min(pixels // math.prod(preprocessing.size), most))


def inference_batch(preprocessing: Preprocessing, device: torch.device, most: int | None = None) -> int:
    """Images per forward pass. `most` is the recipe's limit, which the environment overrides."""
    if typed := os.environ.get(BATCH_VARIABLE, "").strip():
        if not typed.isdecimal() or int(typed) < 1:
            raise InputError(f"{BATCH_VARIABLE} is '{typed}'. Set it to a number of images, such as 8, or unset it.")
        most = int(typed)
    fastest = fastest_batch(preprocessing, device)
    return min(fastest, most or fastest)


def account_for_unreadable(samples: Samples, faults: dict[int, str], skip_bad: bool) -> None:
    """Stop at the images that have `faults`, by their index, unless they may be skipped and no class goes with them."""
    if not faults:
        return
    found = f"{len(faults)} of {len(samples)} images are unreadable:\n  " + "\n  ".join(list(faults.values())[:10])
    if not skip_bad or len(faults) == len(samples):
        raise InputError(f"{found}\nMend or remove them, or skip them with --skip-bad.")
    if lost := sorted(set(samples.class_names) - set(np.delete(samples.class_names, list(faults))) - {""}):
        raise InputError(f"{found}\nSkipping them would leave no image of {listing(lost)}. Mend or remove them.")
    log.warning(f"{found}\nThey are skipped.")
    strike("unreadable", [Path(samples.name(index)) for index in faults])


class ImageSet:
    def __init__(self, samples: Samples, preprocessing: Preprocessing, settings: Data, device: torch.device):
        self.samples = samples
        self.preprocessing = preprocessing
        self.settings = settings
        self.device = device
        self.held: Tensor | None = None
        self.labels = torch.from_numpy(samples.labels).to(device)
        self.batch_size = inference_batch(preprocessing, device, settings.inference_batch)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the labels and the images' whole content, which survives moving or copying the data."""
        samples = self.samples
        digest = hashlib.sha256(samples.targets.astype("<i8").tobytes())
        if samples.are_files:
            digest.update(self.digests.tobytes())
        else:
            for start in range(0, len(self), 4096):
                digest.update(samples.images[samples.rows[start : start + 4096]].tobytes())
        return digest.hexdigest()[:32]

    @cached_property
    def digests(self) -> np.ndarray:
        """A number (N,) for each image that depends on its content alone."""
        parts = np.array_split(np.arange(len(self)), len(self) // DIGESTS_AT_ONCE + 1)
        return np.concatenate(list(shared(lambda part: self.samples.subset(part).digests(), parts)))

    @cached_property
    def targets(self) -> Tensor:
        """The labels (N,), or a 1, 0 or −1 for each class (N, C) where an image can have several."""
        return torch.from_numpy(self.samples.targets).to(self.device)

    @cached_property
    def groups(self) -> Tensor | None:
        """The `units` (N,), or None where every image stands alone."""
        return self.units if len(self.units.unique()) < len(self) else None

    @cached_property
    def copies(self) -> np.ndarray:
        """For each image (N,), the first of those that are the same picture."""
        return copy_sets(sketch(self.samples, self.settings), self.samples.digests())

    @cached_property
    def units(self) -> Tensor:
        """A number (N,) below N, on the CPU, that images share if they are of one group or are near copies.

        Images of one unit are not independent, so an interval counts units.
        """
        return torch.from_numpy(units(self.copies, self.samples.group_names))

    def subset(self, indices: np.ndarray) -> "ImageSet":
        """The images at `indices` (n,), in that order."""
        part = ImageSet(self.samples.subset(indices), self.preprocessing, self.settings, self.device)
        part.held = None if self.held is None else self.held[torch.from_numpy(indices)]
        return part

    def checked(self, description: str) -> "ImageSet":
        """Decode everything once, to find bad files now and to hold the pixels if they fit."""
        shape = (len(self), *self.preprocessing.size, self.preprocessing.channels)
        dtype = np.dtype(np.uint8) if self.samples.are_files else self.samples.images.dtype
        fits = math.prod(shape) * dtype.itemsize <= self.settings.memory_mb * 2**20
        if not fits and not self.samples.are_files:
            return self
        held = np.empty(shape, dtype) if fits else None
        good: list[int] = []
        faults: dict[int, str] = {}

        def decode(chunk: Tensor) -> list[np.ndarray | str | None]:
            return [found if fits or isinstance(found, str) else None for found in map(self._try, chunk.tolist())]

        chunks = self.chunks()
        results = gathered(ahead(decode, own(chunks), self.settings.workers), len(chunks))
        for index, pixels in enumerate(chain.from_iterable(track(results, description, len(chunks)))):
            if isinstance(pixels, str):
                faults[index] = pixels
                continue
            if held is not None:
                held[len(good)] = pixels
            good.append(index)
        account_for_unreadable(self.samples, faults, self.settings.skip_bad)
        readable = self.subset(np.array(good, np.int64))
        readable.held = None if held is None else torch.from_numpy(held[: len(good)]).to(self.device)
        return readable

    def readable(self, indices: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each of `indices` whose image can be decoded, with its pixels (H, W, C)."""
        tried = ahead(lambda index: (index, self._try(index)), indices, self.settings.workers)
        return ((index, pixels) for index, pixels in tried if not isinstance(pixels, str))

    def probe(self, count: int) -> Tensor:
        """Pixels (n, C, H, W) of up to `count` readable images, to try a model on before all are decoded."""
        found = map(self._try, np.random.RandomState(0).permutation(len(self)).tolist())
        readable = list(islice((pixels for pixels in found if not isinstance(pixels, str)), count))
        if not readable:
            self.checked("Reading images")  # It names the faults.
        return to_float(torch.from_numpy(np.stack(readable)).to(self.device))

    def chunks(self, start: int = 0) -> list[Tensor]:
        """The indices (n,) of each batch from `start` on, in order."""
        return list(torch.arange(start, len(self)).split(self.batch_size)) if start < len(self) else []

    def stream(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        """uint8 pixels (n, H, W, C) on the device, for each batch of indices (n,)."""
        if self.held is not None:
            return (self.held[indices] for indices in batches)
        decoded = ahead(self._decode_batch, batches, self.settings.workers)
        return (pixels.to(self.device, non_blocking=self.device.type == "cuda") for pixels in decoded)

    def batches(self, description: str) -> Iterator[tuple[Tensor, Tensor]]:
        """Indices (n,) and pixels (n, C, H, W) of the whole set, in order."""
        chunks = self.chunks()
        for indices, pixels in track(zip(chunks, self.stream(chunks), strict=True), description, len(chunks)):
            yield indices, to_float(pixels)

    def mapped(self, work: Callable[[Tensor, Tensor], R], description: str, start: int = 0) -> Iterable[R]:
        """`work(indices (n,), pixels (n, C, H, W))` for each batch from `start` on. Processes share the batches."""
        chunks = self.chunks(start)
        mine = own(chunks)
        results = map(work, mine, map(to_float, self.stream(mine)))
        return track(gathered(results, len(chunks)), description, len(chunks))

    def pixels(self, indices: Tensor) -> Tensor:
        """Pixels (n, C, H, W) in [0, 1] of the images at `indices` (n,)."""
        each = min(self.batch_size, len(indices) // worker_count(self.settings.workers) + 1)
        return to_float(torch.cat(list(self.stream(indices.split(each)))))

    def _decode_batch(self, indices: Tensor) -> Tensor:
        pixels = torch.from_numpy(np.stack([self._decode(index) for index in indices.tolist()]))
        return pixels.pin_memory() if self.device.type == "cuda" else pixels

    def _decode(self, index: int) -> np.ndarray:
        item = self.samples.images[self.samples.rows[index]]
        steps = self.preprocessing
        if self.samples.are_files:
            return decode_file(item, steps)
        is_input = item.dtype != np.uint8  # Tensors that came as the model's input are never resampled.
        is_ready = is_input or (steps.crop == 1 and not isinstance(steps, Transformed))
        if item.shape == (*steps.size, steps.channels) and is_ready:
            return item
        if is_input:
            raise InputError(f"The tensors are {item.shape[0]}x{item.shape[1]}x{item.shape[2]}, not the model's input.")
        return steps.pixels(as_image(item))

    def _try(self, index: int) -> np.ndarray | str:
        try:
            return self._decode(index)
        except InputError as error:
            return str(error)


def leaks(train: ImageSet, test: ImageSet) -> tuple[np.ndarray, np.ndarray]:
    """Which `test` images (N,) are copies of a training image, and which are of the same group as one."""
    copied = on_rank_zero(lambda: copies_of(train.samples, test.samples, test.settings))
    trained = set(train.samples.group_names) - {""}
    return copied, np.array([name in trained for name in test.samples.group_names], bool)


def warn_of_leaks(train: ImageSet, test: ImageSet) -> np.ndarray:
    """Returns which `test` images (N,) leak in either way."""
    copied, grouped = leaks(train, test)
    if copies := np.flatnonzero(copied).tolist():
        log.warning(
            f"{len(copies):,} of the {len(test):,} test images are also training images, or copies of them, so the "
            f"figures may be too good. Remove the copies: {listing(map(test.samples.name, copies), 3)}."
        )
    if grouped.any():
        log.warning(
            f"{grouped.sum():,} of the {len(test):,} test images share their {test.samples.group_column} with a "
            "training image, so the figures may be too good. Split the data by that column."
        )
    return np.asarray(copied | grouped)
