"""The one image loader, for training and explaining alike."""

import functools
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from flint_cli.errors import InputError
from flint_cli.progress import log

MAX_PIXELS = 100_000_000
# A long, thin image would swell past this if it were scaled whole before its crop.
MAX_SCALED_PIXELS = 20_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")

# Our own limit stands in for Pillow's warning, which starts a little below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes the predictor's input. `size` is height, width."""

    size: tuple[int, int]
    channels: int
    resize: str = "squash"
    crop: float = 1.0
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    range: tuple[float, float] | None = None
    background: str = "white"

    def open(self, path: Path) -> Image.Image:
        return open_image(path, self.range, self.background)

    def box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of the part of an image that the predictor sees."""
        (wide, tall), (left, top, right, bottom) = self._plan(width, height)
        return left * width / wide, top * height / tall, right * width / wide, bottom * height / tall

    def pixels(self, image: Image.Image) -> np.ndarray:
        """An 8-bit grey or RGB image as uint8 (height, width, channels)."""
        mode, resampling = "L" if self.channels == 1 else "RGB", Image.Resampling[self.interpolation.upper()]
        image = image if image.mode == mode else image.convert(mode)
        scaled, crop = self._plan(*image.size)
        if scaled[0] * scaled[1] <= MAX_SCALED_PIXELS:
            image = image.resize(scaled, resampling).crop(crop)
        else:
            image = image.resize(self.size[::-1], resampling, self.box(*image.size))
        return np.asarray(image).reshape(*self.size, self.channels)

    def _plan(self, width: int, height: int) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
        """The size to scale to, and the crop of that: as torchvision does it, so hub models get their usual pixels."""
        rows, columns = tall, wide = self.size
        if self.resize == "crop":
            scale = max(int(rows / self.crop + 1e-6) / height, int(columns / self.crop + 1e-6) / width)
            wide, tall = int(width * scale + 1e-6), int(height * scale + 1e-6)
        left, top = round((wide - columns) / 2), round((tall - rows) / 2)
        return (wide, tall), (left, top, left + columns, top + rows)

    def describe(self) -> str:
        fit = "squashed" if self.resize == "squash" else f"centre crop of {self.crop:.1%}"
        mean, std = (" ".join(f"{value:.4g}" for value in values) for values in (self.mean, self.std))
        return (
            f"{self.size[0]}x{self.size[1]} {'grey' if self.channels == 1 else 'RGB'}, {fit}, "
            f"pixels in [0, 1] less mean {mean} over std {std}, transparency on {self.background}"
        )


def open_image(path: Path, value_range: tuple[float, float] | None = None, background: str = "white") -> Image.Image:
    """Decode a file to an upright 8-bit grey or RGB image."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.verify()  # Decoding alone ignores a PNG's checksums.
        with Image.open(path, formats=FORMATS) as image:
            image.load()
            return plain_image(image, value_range, background)
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} {_what_it_is(path)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def plain_image(image: Image.Image, value_range: tuple[float, float] | None, background: str) -> Image.Image:
    """Any Pillow image as an upright 8-bit grey or RGB one."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image, value_range)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _to_8_bits(image: Image.Image, value_range: tuple[float, float] | None) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    low, high = value_range or (0, 1 if image.mode == "F" else 65535)
    if value_range is None and (values.min() < low or values.max() > high):
        raise ValueError(f"its values run from {values.min():g} to {values.max():g}; set data.range to match")
    if value_range is None and image.mode != "F" and 0 < values.max() < 4096:
        _warn_of_unused_bits()
    grey = Image.fromarray(((values - low) / (high - low) * 255).round().clip(0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@functools.cache
def _warn_of_unused_bits() -> None:
    log.warning(
        "A 16-bit image uses 12 bits or fewer, so it will look nearly black. "
        "If these are 12-bit scans, train with --set data.range=[0,4095]."
    )


def _what_it_is(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(132)
    if not head:
        return "is empty."
    if head[128:] == b"DICM":
        return "is a DICOM file, which flint does not read. Export it as PNG or TIFF."
    return f"is damaged or not an image in a format that flint reads ({', '.join(FORMATS)})."
