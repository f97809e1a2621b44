"""What an image processor of the transformers library does, found by trying it.

Their settings differ from family to family, and do not always mean what they say.
"""

from typing import Any

import numpy as np
from PIL import Image

from flint_cli.classifiers.source import Expected

# Not square, so that a crop and a squash differ; and large, so that every processor shrinks it.
PROBE_SIZE = (800, 1200)
FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


def measure_processor(processor: Any, channels: int) -> tuple[Expected, bool]:
    """The same preprocessing as flint's settings, and whether the processor also turns RGB into BGR."""

    def process(pixels: np.ndarray) -> np.ndarray:
        """Values (H, W, 3) in [0, 1] to the model's input (channels, h, w)."""
        image = Image.fromarray(np.broadcast_to(255 * pixels, (*PROBE_SIZE, 3)).round().astype(np.uint8))
        image = image.convert("L" if channels == 1 else "RGB")
        return processor(images=image, return_tensors="pt")["pixel_values"][0].double().numpy()

    black = process(np.zeros(3))
    offset = black.mean((1, 2))
    white = process(np.ones(3))
    if white.std((1, 2)).max() > 1e-3:
        raise ValueError("it pads images")
    scale = white.mean((1, 2)) - offset
    red = (process(np.array([1.0, 0.0, 0.0])).mean((1, 2)) - offset) / scale
    bgr = bool(red[-1] > red[0] + 0.5)

    # One ramp runs down and another across. Averaging along either also averages away the rounding to bytes.
    rows, columns = (np.linspace(0, 1, side) for side in PROBE_SIZE)
    ramps = 2 * process((rows[:, None, None] + columns[None, :, None]) / 2)[0] / scale[0]
    tall = _share_seen(ramps.mean(1))
    wide = _share_seen(ramps.mean(0))
    size = (black.shape[1], black.shape[2])
    # Processors resize to a whole number of pixels before they crop.
    crop = min(size[0] / round(size[0] / max(tall, wide)), 1.0)
    as_rgb = slice(None, None, -1) if bgr else slice(None)
    expects = Expected(
        size=size,
        channels=channels,
        resize="squash" if abs(tall - wide) < 0.05 else "crop",
        crop=crop,
        interpolation=_filter(getattr(processor, "resample", 2)),
        mean=tuple(round(float(value), 6) + 0.0 for value in (-offset / scale)[as_rgb]),
        std=tuple(round(float(value), 6) for value in (1 / scale)[as_rgb]),
    )
    return expects, bgr


def _share_seen(ramp: np.ndarray) -> float:
    """How much of a ramp from 0 to 1 is left in `ramp` (n,)."""
    return float(np.polyfit(np.arange(len(ramp)), ramp, 1)[0]) * len(ramp)


def _filter(resample: Any) -> str:
    """Pillow's number for a filter, or torchvision's name."""
    value = getattr(resample, "value", resample)
    return value if value in FILTERS.values() else FILTERS.get(value, "bilinear")
