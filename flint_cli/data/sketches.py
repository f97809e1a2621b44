"""A tiny picture of each image, and the facts of its file and its row, which should not tell its class."""

import re
from collections import Counter

import numpy as np
from PIL import Image

from flint_cli.config.data import Data
from flint_cli.data.images import STORED, Preprocessing, as_image, open_image
from flint_cli.data.samples import Samples
from flint_cli.data.threads import each_ahead
from flint_cli.support.errors import InputError
from flint_cli.support.progress import track

SIDE = 32
COLOUR_SIDE = 8
# Sharpness is measured at this size, whatever the file's.
SHARPNESS_SIDE = 128
# A JPEG with sides of twice this is sketched from a reduced decoding, which is much quicker.
LEAST_SIDE = 512
# `size` is width and height. `compression` is a JPEG's mean quantisation step. An image with a `fault` is blank.
SKETCH = np.dtype(
    [
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colours", np.uint8, (COLOUR_SIDE, COLOUR_SIDE, 3)),
        ("size", np.int32, 2),
        ("format", object),
        ("compression", float),
        ("sharpness", float),
        ("fault", object),
    ]
)
REMEMBERED = 200_000
_known: dict[object, np.ndarray] = {}
COLUMN = "column:"
# Of a column of words, so many of the commonest count.
MOST_VALUES = 50
_NUMBER = re.compile(r"-?\d+([.,]\d+)?(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


def sketch(samples: Samples, settings: Data) -> np.ndarray:
    """A SKETCH (N,) of each image."""

    def one(item: tuple[int, int]) -> np.ndarray:
        index, digest = item
        if (known := _known.get(_key(digest, settings))) is not None:
            return known
        try:
            image = small_image(samples, index, settings, LEAST_SIDE)
        except InputError as error:
            return np.array((0, 0, 1, "", 0, 0, str(error)), SKETCH)
        return _sketched(image, _key(digest, settings))

    found = each_ahead(one, list(enumerate(samples.digests().tolist())), settings.workers)
    return np.fromiter(track(found, "Comparing images", len(samples)), SKETCH)


def sketch_in_passing(image: Image.Image, digest: int, steps: Preprocessing) -> None:
    """Keep the sketch of an `image` that is decoded anyway, where `sketch` would decode the very same pixels."""
    if min(image.size) < 2 * LEAST_SIDE and _key(digest, steps) not in _known:
        _sketched(image, _key(digest, steps))


def small_image(samples: Samples, index: int, settings: Data, least_side: int = SHARPNESS_SIDE) -> Image.Image:
    """An image as it is stored, at any size from `least_side` up."""
    item = samples.images[samples.rows[index]]
    if samples.are_files:
        return open_image(item, settings.range, settings.background, settings.extra_bands, settings.exif, least_side)
    return as_image(item.clip(0, 255).astype(np.uint8))


def _key(digest: int, reading: Data | Preprocessing) -> object:
    return digest, reading.range, reading.background, reading.extra_bands, reading.exif


def _sketched(image: Image.Image, key: object) -> np.ndarray:
    grey = image.convert("L")
    small = np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    colours = np.asarray(image.resize((COLOUR_SIDE, COLOUR_SIDE), Image.Resampling.BOX).convert("RGB"))
    stored = image.info.get(STORED, (image.size, image.mode, 0.0))
    found = np.array((small, colours, *stored, _sharpness(grey), ""), SKETCH)
    if len(_known) >= REMEMBERED:
        _known.clear()
    _known[key] = found
    return found


def _sharpness(grey: Image.Image) -> float:
    """Fine detail over coarse detail, which leaves out the image's contrast."""
    side = min(SHARPNESS_SIDE, max(*grey.size, 3))
    values = np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR), np.float32)
    fine, coarse = (sum(np.abs(np.diff(values, order, axis)).mean() for axis in (0, 1)) for order in (2, 1))
    return float(fine / (coarse + 1e-3))


def image_cues(sketches: np.ndarray) -> dict[str, np.ndarray]:
    """Each source's features (N, D)."""
    colours = sketches["colours"] / 255
    is_band = np.pad(np.zeros(np.subtract(colours.shape[1:3], 2), bool), 1, constant_values=True)
    hues = (colours - colours.mean(3, keepdims=True)).reshape(len(colours), -1, 3)
    width, height = sketches["size"].T
    return {
        "band": colours[:, is_band].reshape(len(colours), -1),
        "size": np.stack([width, height, width / height], 1),
        "format": _one_hot(sketches["format"]),
        "compression": sketches["compression"][:, None],
        "brightness": np.stack([sketches["grey"].mean((1, 2)), sketches["grey"].std((1, 2))], 1),
        "colour": np.concatenate([hues.mean(1), np.abs(hues).mean(1)], 1),
        "sharpness": sketches["sharpness"][:, None],
    }


def column_cues(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The same for a table's `columns`, each of texts (N,): any number in a cell, its sorted place, and its value."""
    cues = {}
    for heading, values in columns.items():
        found = (_NUMBER.search(value) for value in values)
        numbers = [float(match[0].replace(",", ".")) if match else -np.inf for match in found]
        ranks = [np.unique(column, return_inverse=True)[1] for column in (numbers, values)]
        cues[COLUMN + heading] = np.c_[*ranks, _one_hot(values)]
    return cues


def _one_hot(values: np.ndarray) -> np.ndarray:
    return np.stack([values == value for value, _ in Counter(values).most_common(MOST_VALUES)], 1).astype(float)
