"""Describing the user's own transform, by trying it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL import Image

from flint_cli.classifiers.processors import measure
from flint_cli.data.images import Preprocessing
from flint_cli.data.tensors import Transform, Transformed
from flint_cli.support.errors import InputError

PLAIN_SIDE = 512
# A transform that normalises each image by itself gets this much room beyond the values seen, on either side.
MARGIN = 0.5


def describe_transform(transform: Transform, reading: Preprocessing, images: list[Image.Image]) -> Transformed:
    """`reading` says how files are opened, and has the model's channels. `images` are a few of the user's."""
    mode = "L" if reading.channels == 1 else "RGB"
    inputs = [transform(image.convert(mode)) for image in images]
    if not all(np.array_equal(transform(image.convert(mode)), one) for image, one in zip(images, inputs, strict=True)):
        raise InputError(
            f"{transform.name} gives one image different pixels each time. "
            "Give the transform that you use at test time, without random augmentation."
        )
    channels, height, width = inputs[0].shape
    steps = replace(reading, size=(height, width), channels=channels, resize="squash", crop=1.0, bgr=False)
    with suppress(ValueError), np.errstate(all="ignore"):
        fit = measure(transform, reading.channels)
        steps = replace(steps, resize=fit.resize or "squash", crop=fit.crop or 1.0)
    black, white, red = (_middle(transform, mode, colour) for colour in ("black", "white", "red"))
    values = np.concatenate([one.reshape(channels, -1) for one in inputs], 1)
    low, high = values.min(1), values.max(1)
    slack = (white - black) / 255
    is_linear = bool((white > black).all() and (low >= black - slack).all() and (high <= white + slack).all())
    if not is_linear:
        black, white = low - MARGIN * (high - low), high + MARGIN * (high - low)
    redness = (red - black) / (white - black)
    bgr = is_linear and bool(redness[-1] > redness[0] + 0.5)
    mean, std = (tuple(one[:: -1 if bgr else 1].tolist()) for one in (-black / (white - black), 1 / (white - black)))
    return Transformed(**vars(replace(steps, mean=mean, std=std, bgr=bgr)), transform=transform)


def _middle(transform: Transform, mode: str, colour: str) -> np.ndarray:
    """The values (C,) at the centre of a plain image, which no padding reaches."""
    with np.errstate(all="ignore"):
        values = transform(Image.new(mode, (PLAIN_SIDE, PLAIN_SIDE), colour))
    return values[:, values.shape[1] // 2, values.shape[2] // 2].astype(np.float64)
