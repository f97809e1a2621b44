"""A tiny picture of each image and a few facts of its file, which need no model."""

from collections import OrderedDict
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from flint_cli.config.data import Data
from flint_cli.data.formats import special_format
from flint_cli.data.images import open_image
from flint_cli.data.imageset import ahead
from flint_cli.data.samples import Samples
from flint_cli.support.errors import InputError
from flint_cli.support.files import value_digest
from flint_cli.support.progress import track

SIDE = 32
COLOUR_SIDE = 8
# Sharpness is measured at this size, whatever the file's.
SHARPNESS_SIDE = 128
CHUNK = 64
# A check asks for those of its two splits several times.
REMEMBERED = 3
_KNOWN: OrderedDict[str, "Sketches"] = OrderedDict()


@dataclass(frozen=True)
class Sketches:
    """Each image as uint8 `grey` (N, SIDE, SIDE) and RGB `colours` (N, COLOUR_SIDE, COLOUR_SIDE, 3).

    `sizes` (N, 2) are width and height. `formats`, `sharpness`, `compression` and `faults` are (N,). Compression is a
    JPEG's mean quantisation step, and 0 for other formats. An image with a fault is blank.
    """

    grey: np.ndarray
    colours: np.ndarray
    sizes: np.ndarray
    formats: np.ndarray
    sharpness: np.ndarray
    compression: np.ndarray
    faults: np.ndarray

    def __len__(self) -> int:
        return len(self.grey)

    def __getitem__(self, rows: np.ndarray) -> "Sketches":
        return Sketches(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Sketches"]) -> "Sketches":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def sketch(samples: Samples, settings: Data) -> Sketches:
    reading = [settings.range, settings.background, settings.extra_bands, settings.exif]
    key = value_digest([reading, samples.digests().tobytes().hex()])
    if key not in _KNOWN:
        chunks = np.array_split(np.arange(len(samples)), len(samples) // CHUNK + 1)
        parts = ahead(partial(_sketch_chunk, samples, settings), chunks, settings.workers)
        _KNOWN[key] = Sketches.joined(list(track(parts, "Comparing images", len(chunks))))
    _KNOWN.move_to_end(key)
    if len(_KNOWN) > REMEMBERED:
        _KNOWN.popitem(last=False)
    return _KNOWN[key]


def small_image(samples: Samples, index: int, settings: Data, least_side: int = SHARPNESS_SIDE) -> Image.Image:
    """An image as it is stored, at any size from `least_side` up."""
    item = samples.images[samples.rows[index]]
    if samples.are_files:
        return open_image(item, settings.range, settings.background, settings.extra_bands, settings.exif, least_side)
    pixels = item.clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _sketch_chunk(samples: Samples, settings: Data, indices: np.ndarray) -> Sketches:
    rows = [_sketch_one(samples, index, settings) for index in indices.tolist()]
    grey, colours, sizes, formats, sharpness, compression, faults = zip(*rows, strict=True)
    texts = partial(np.array, dtype=object)
    numbers = np.array
    return Sketches(
        np.stack(grey),
        np.stack(colours),
        numbers(sizes),
        texts(formats),
        numbers(sharpness),
        numbers(compression),
        texts(faults),
    )


def _sketch_one(
    samples: Samples, index: int, settings: Data
) -> tuple[np.ndarray, np.ndarray, tuple[int, int], str, float, float, str]:
    fault = ""
    try:
        image = small_image(samples, index, settings)
    except InputError as error:
        image = Image.new("L", (1, 1))
        fault = str(error)
    size, kind, compression = image.size, image.mode, 0.0
    if samples.are_files and not fault:
        size, kind, compression = _file_facts(Path(samples.name(index)), image)
    grey = image.convert("L")
    small = grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    colours = image.resize((COLOUR_SIDE, COLOUR_SIDE), Image.Resampling.BOX).convert("RGB")
    return np.asarray(small), np.asarray(colours), size, kind, _sharpness(grey), compression, fault


def _file_facts(path: Path, image: Image.Image) -> tuple[tuple[int, int], str, float]:
    if special := special_format(path):
        return image.size, special, 0.0
    with Image.open(path) as stored:
        steps = getattr(stored, "quantization", {}).get(0, [0])
        return stored.size, f"{stored.format} {stored.mode}", float(np.mean(steps))


def _sharpness(grey: Image.Image) -> float:
    """Fine detail over coarse detail, which leaves out the image's contrast."""
    side = min(SHARPNESS_SIDE, max(*grey.size, 3))
    values = np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR), np.float32)
    fine, coarse = (sum(np.abs(np.diff(values, order, axis)).mean() for axis in (0, 1)) for order in (2, 1))
    return float(fine / (coarse + 1e-3))
