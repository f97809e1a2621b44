"""What a transformers image processor or the user's own transform does, found by trying it.

Their settings differ from family to family, and do not always mean what they say.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from flint_cli.data.images import Preprocessing
from flint_cli.data.tensors import Transform, Transformed
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

# Not square, so that a crop and a squash differ; and large, so that every processor shrinks it.
PROBE_SIZE = (800, 1200)
PLAIN_SIDE = 512
COLOURS = ("black", "white", "red")
FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
# A transform that normalises each image by itself gets this much room beyond the values seen, on either side.
MARGIN = 0.5
# From an image of any mode to the model's input (channels, h, w).
Prepare = Callable[[Image.Image], np.ndarray]


def measure_processor(processor: Any, channels: int, may_squash: bool = False) -> Preprocessing:
    """The same preprocessing in flint's settings, which have one size for all images, or else a ValueError.

    For a processor that keeps each image's shape, that is a square if flint `may_squash` them.
    """
    pad_size = getattr(processor, "pad_size", None) if getattr(processor, "do_pad", False) else None
    unpadded = {"do_pad": False} if pad_size else {}

    def prepare(image: Image.Image) -> np.ndarray:
        image = image.convert("L" if channels == 1 else "RGB")
        return processor(images=image, return_tensors="pt", **unpadded)["pixel_values"][0].double().numpy()

    # Pillow's number for a filter, or torchvision's name.
    resample: Any = getattr(processor, "resample", 2)
    resample = getattr(resample, "value", resample)
    interpolation = resample if resample in FILTERS.values() else FILTERS.get(resample, "bilinear")
    found = replace(_measure(prepare), interpolation=interpolation)
    if pad_size and found.size != (size := (pad_size["height"], pad_size["width"])):
        return _padded(found, size, prepare)
    if prepare(Image.new("RGB", PROBE_SIZE)).shape[1:] == found.size:
        return replace(found, rounds_down=_rounds_down(prepare, found))
    if not may_squash:
        raise ValueError("it keeps each image's shape")
    return replace(found, size=(min(found.size),) * 2, resize="squash", crop=1.0)


@np.errstate(all="ignore")
def describe_transform(transform: Transform, reading: Preprocessing, images: list[Image.Image]) -> Transformed:
    """`reading` says how files are opened, and has the model's channels. `images` are a few of the user's."""

    def prepare(image: Image.Image) -> np.ndarray:
        return transform(image.convert("L" if reading.channels == 1 else "RGB"))

    inputs = [prepare(image) for image in images]
    if not all(map(np.array_equal, inputs, map(prepare, images))):
        raise InputError(
            f"{transform.name} gives one image different pixels each time. "
            "Give the transform that you use at test time, without random augmentation."
        )
    channels, height, width = inputs[0].shape
    steps: Json = vars(reading) | {"size": (height, width), "channels": channels}
    with suppress(ValueError):
        fit = _measure(prepare)
        steps |= {"resize": fit.resize, "crop": fit.crop}
    # No padding reaches the centre of a plain image.
    plain = [prepare(Image.new("RGB", (PLAIN_SIDE, PLAIN_SIDE), colour)) for colour in COLOURS]
    black, white, red = (one[:, one.shape[1] // 2, one.shape[2] // 2].astype(np.float64) for one in plain)
    values = np.concatenate([one.reshape(channels, -1) for one in inputs], 1)
    low, high = values.min(1), values.max(1)
    slack = (white - black) / 255
    is_linear = (white > black).all() and (low >= black - slack).all() and (high <= white + slack).all()
    if not is_linear:
        black = red = low - MARGIN * (high - low)
        white = high + MARGIN * (high - low)
    steps |= _normalisation(black, white, red)
    return Transformed(**steps, transform=transform)


def _measure(prepare: Prepare) -> Preprocessing:
    """Raises ValueError if `prepare` is no resize and normalisation."""
    plain = [prepare(Image.new("RGB", PROBE_SIZE[::-1], colour)) for colour in COLOURS]
    black, white, red = (one.mean((1, 2)) for one in plain)
    if plain[1].std((1, 2)).max() > 1e-3:
        raise ValueError("it pads images")
    if not (white > black).all():
        raise ValueError("it normalises each image by itself")
    # One ramp runs down and another across. Averaging along either also averages away the rounding to bytes.
    rows, columns = (np.linspace(0, 1, side) for side in PROBE_SIZE)
    image = Image.fromarray((255 * ((rows[:, None] + columns) / 2)).round().astype(np.uint8))
    ramps = 2 * prepare(image)[0] / (white - black)[0]
    tall = _share_seen(ramps.mean(1))
    wide = _share_seen(ramps.mean(0))
    height, width = ramps.shape
    # Processors resize to a whole number of pixels before they crop.
    crop = min(height / round(height / max(tall, wide)), 1.0)
    resize = "squash" if abs(tall - wide) < 0.05 else "crop"
    return Preprocessing((height, width), len(black), resize, crop, **_normalisation(black, white, red, digits=6))


def _normalisation(black: np.ndarray, white: np.ndarray, red: np.ndarray, digits: int = 15) -> Json:
    """The `mean`, `std` and `bgr` that turn these colours into such values (channels,)."""
    redness = (red - black) / (white - black)
    bgr = bool(redness[-1] > redness[0] + 0.5)
    moments = np.stack([-black, np.ones_like(black)]) / (white - black)
    mean, std = (moments.round(digits) + 0.0)[:, :: -1 if bgr else 1].tolist()
    return {"mean": tuple(mean), "std": tuple(std), "bgr": bgr}


def _share_seen(ramp: np.ndarray) -> float:
    """How much of a ramp from 0 to 1 is left in `ramp` (n,)."""
    return float(np.polyfit(np.arange(len(ramp)), ramp, 1)[0]) * len(ramp)


def _rounds_down(prepare: Prepare, steps: Preprocessing) -> bool:
    """Whether a crop that cannot be centred lies to the left, as in transformers. torchvision rounds to even."""
    height, width = (round(side / steps.crop) for side in steps.size)
    # A margin of 3 pixels, or of 4 more, is one whose halves the two rules round differently.
    width += (3 - (width - steps.size[1])) % 4
    noise = Image.fromarray(np.random.RandomState(0).randint(0, 256, (height, width), np.uint8))
    theirs = prepare(noise)[0].ravel()
    nearest, down = (replace(steps, rounds_down=way).pixels(noise)[..., 0].ravel() for way in (False, True))
    return bool(np.corrcoef(down, theirs)[0, 1] > np.corrcoef(nearest, theirs)[0, 1])


def _padded(found: Preprocessing, size: tuple[int, int], prepare: Prepare) -> Preprocessing:
    """For a processor that resizes as `prepare` does, normalises, and pads to `size` with zeros."""
    square, wide = (prepare(Image.new("RGB", (width, 600))).shape[1:] for width in (600, 1800))
    shorter = min(square)
    scale = min(size[0], size[1] / 3, shorter)
    if abs(wide[0] - scale) > 1 or abs(wide[1] - 3 * scale) > 3:
        raise ValueError("it pads images in a way of its own")
    padding = tuple(round(255 * value) for value in found.mean)
    return replace(found, size=size, resize="pad", crop=1.0, padding=padding, shorter=shorter)


def padding_levels(expects: Json) -> list[float]:
    """What flint's padding becomes in the model's input: the processor's 0, but for rounding to bytes."""
    return ((np.array(expects["padding"]) / 255 - expects["mean"]) / expects["std"]).tolist()


def mask_padding(levels: list[float], net: nn.Module, arguments: tuple[Tensor], keywords: Any) -> Any:
    """A hook that gives `net` the zeros and the mask that its processor would, for rows and columns of `levels`."""
    (inputs,) = arguments
    is_image = ((inputs - inputs.new_tensor(levels).view(-1, 1, 1)).abs() > 1e-4).any(1)
    rows, columns = (is_image.any(axis).flip(1).cumsum(1).flip(1) > 0 for axis in (2, 1))
    mask = rows[:, :, None] & columns[:, None]
    mask[:, 0, 0] = True  # A blank image would leave nothing to attend to.
    takes_mask = "pixel_mask" in inspect.signature(net.forward).parameters
    return (inputs * mask[:, None],), keywords | ({"pixel_mask": mask.long()} if takes_mask else {})
