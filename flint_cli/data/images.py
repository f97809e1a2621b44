"""The one image loader, for training and explaining alike."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import EXTRASAMPLES, SAMPLESPERPIXEL, TiffImageFile

from flint_cli.data.dicom import open_dicom
from flint_cli.data.formats import decoding, open_header, special_format
from flint_cli.support.errors import InputError
from flint_cli.support.progress import warn_once

# A long, thin image would swell past this if it were scaled whole before its crop.
MAX_SCALED_PIXELS = 20_000_000
# The key in an opened image's `info` of its file's size, format and mean JPEG quantisation step.
STORED = "stored"
# By EXIF orientation. Pillow's exif_transpose also rewrites the other tags, and fails on some cameras' odd ones.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_UNUSED_BITS = (
    "A 16-bit image uses 12 bits or fewer, so it will look nearly black. "
    "If these are 12-bit scans, train with --set data.range=[0,4095]."
)
_BANDS = "flint reads only grey or RGB. If your model does too, fit with --set data.extra_bands=drop"


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes the predictor's input. `size` is height, width.

    `extra_bands` is `refuse`, `drop`, or None to leave them to Pillow. `mean` and `std` are in RGB order even if the
    network takes `bgr`. A crop that cannot be centred goes to the even pixel, unless it `rounds_down`.
    An image that is resized by `pad` gets no `shorter` side above that.
    """

    size: tuple[int, int]
    channels: int
    resize: str = "squash"
    crop: float = 1.0
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    range: tuple[float, float] | None = None
    background: str = "white"
    extra_bands: str | None = "refuse"
    exif: bool = True
    bgr: bool = False
    padding: tuple[int, ...] = (0,)
    rounds_down: bool = False
    shorter: int | None = None

    def open(self, path: Path) -> Image.Image:
        return open_image(path, self.range, self.background, self.extra_bands, self.exif)

    def box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of the part of an image that the predictor sees, with any padding."""
        (wide, tall), (left, top, right, bottom) = self._plan(width, height)
        return left * width / wide, top * height / tall, right * width / wide, bottom * height / tall

    def pixels(self, image: Image.Image) -> np.ndarray:
        """An 8-bit grey or RGB image as uint8 (height, width, channels)."""
        mode = "L" if self.channels == 1 else "RGB"
        resampling = Image.Resampling[self.interpolation.upper()]
        image = image if image.mode == mode else image.convert(mode)
        scaled, (left, top, _, _) = self._plan(*image.size)
        if scaled[0] * scaled[1] <= MAX_SCALED_PIXELS:
            canvas = Image.new(mode, self.size[::-1], (self.padding * 3)[: self.channels])
            canvas.paste(image.resize(scaled, resampling), (-left, -top))
        else:
            inside = np.clip(self.box(*image.size), 0, image.size * 2).tolist()
            canvas = image.resize(self.size[::-1], resampling, tuple(inside))
        return np.asarray(canvas).reshape(*self.size, self.channels)

    def mask_levels(self, mask: Image.Image) -> np.ndarray:
        """A white-on-black `mask` of an image as uint8 (height, width), placed as the image's pixels are."""
        return replace(self, channels=1, interpolation="bilinear", padding=(0,)).pixels(mask)[..., 0]

    def _plan(self, width: int, height: int) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
        """The size to scale to, and the crop of that: as torchvision does it, so hub models get their usual pixels."""
        rows, columns = self.size
        if self.resize == "pad":
            scale = min(rows / height, columns / width, (self.shorter or math.inf) / min(height, width))
            return (max(int(width * scale + 1e-6), 1), max(int(height * scale + 1e-6), 1)), (0, 0, columns, rows)
        tall = int(rows / self.crop + 1e-6)
        wide = int(columns / self.crop + 1e-6)
        if self.resize == "crop":
            scale = max(tall / height, wide / width)
            wide, tall = (int(side * scale + 1e-6) for side in (width, height))
        elif self.resize == "letterbox":
            scale = min(tall / height, wide / width)
            wide, tall = (max(round(side * scale), 1) for side in (width, height))
        left = self._start(wide - columns)
        top = self._start(tall - rows)
        return (wide, tall), (left, top, left + columns, top + rows)

    def _start(self, margin: int) -> int:
        """Padding, which is a negative margin, has its odd pixel at the end."""
        return int(margin / 2) if self.rounds_down or margin < 0 else round(margin / 2)

    def describe(self) -> str:
        fit = f"centre crop of {self.crop:.1%}"
        if self.resize != "crop":
            whole = {"squash": "squashed", "letterbox": "letterboxed", "pad": "padded right and below"}[self.resize]
            fit = whole if self.crop == 1 else f"{whole}, then a {fit}"
        order = slice(None, None, -1 if self.bgr else 1)
        mean, std = (" ".join(f"{value:.4g}" for value in values[order]) for values in (self.mean, self.std))
        return f"{self._shape()}, {fit}, pixels in [0, 1] less mean {mean} over std {std}, {self._reading()}"

    def _shape(self) -> str:
        return f"{self.size[0]}x{self.size[1]} {'grey' if self.channels == 1 else 'BGR' if self.bgr else 'RGB'}"

    def _reading(self) -> str:
        transparency = "dropped" if self.background == "drop" else f"on {self.background}"
        return f"transparency {transparency}{'' if self.exif else ', EXIF orientation ignored'}"


def open_image(
    path: Path,
    value_range: tuple[float, float] | None = None,
    background: str = "white",
    extra_bands: str | None = "refuse",
    exif: bool = True,
    least_side: int | None = None,
) -> Image.Image:
    """Decode a file to an 8-bit grey or RGB image, which with `exif` is upright.

    With `least_side`, a JPEG is decoded at a fraction of its size that is no smaller, which is much quicker.
    """
    special = special_format(path)
    with decoding(path):
        if special == "DICOM":
            return open_dicom(path, value_range)
        with open_header(path, special) as image:
            if image.format == "PNG":  # Decoding alone ignores its checksums.
                with open_header(path) as again:
                    again.verify()
            _check_deep_colour(image, value_range)
            steps = getattr(image, "quantization", {}).get(0, [0])
            stored = (image.size, f"{image.format} {image.mode}", sum(steps) / len(steps))
            if least_side:
                image.draft(None, (least_side, least_side))
            if extra_bands == "refuse":
                _check_bands(image)
            drops_alpha = extra_bands == "drop" and _alpha_is_data(image)
            plain = plain_image(image.convert(image.mode[:-1]) if drops_alpha else image, value_range, background, exif)
            plain.info[STORED] = stored
            return plain


def plain_image(
    image: Image.Image, value_range: tuple[float, float] | None, background: str, exif: bool
) -> Image.Image:
    """Any Pillow image as an 8-bit grey or RGB one."""
    image = upright(image) if exif else image.copy()
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image, value_range)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data and background == "drop":
        image = image.convert("RGBA")
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def as_image(pixels: np.ndarray) -> Image.Image:
    """uint8 (H, W), (H, W, C) or (C, H, W)."""
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"An array shaped {list(pixels.shape)} is not one image. A batch needs four dimensions.")
    return Image.fromarray(np.ascontiguousarray(pixels))


def upright(image: Image.Image) -> Image.Image:
    image.load()  # Loading turns a TIFF upright and drops its tag.
    return image.copy() if (turn := _turn(image)) is None else image.transpose(turn)


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height after any EXIF rotation, from the header alone where that tells."""
    with suppress(InputError), decoding(path), Image.open(path, formats=("PNG", "JPEG")) as image:
        # For a PNG, asking for a tag that is not in the header would decode it.
        turn = _turn(image) if "exif" in image.info or image.format == "JPEG" else None
        return (image.height, image.width) if turn in [TURNS[tag] for tag in (5, 6, 7, 8)] else image.size
    return open_image(path, (0, 65535), extra_bands=None).size


def _turn(image: Image.Image) -> Image.Transpose | None:
    return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


@dataclass(frozen=True)
class Header:
    """What a file holds that loaders treat differently."""

    is_transparent: bool = False
    is_deep: bool = False
    turn: Image.Transpose | None = None

    @classmethod
    def of(cls, path: Path) -> "Header":
        """Of a readable image."""
        if special_format(path):
            return cls()
        with open_header(path) as image:
            turn = None if image.format == "TIFF" else _turn(image)
            return cls(image.has_transparency_data, image.mode.startswith("I"), turn)


def _check_deep_colour(image: ImageFile.ImageFile, value_range: tuple[float, float] | None) -> None:
    """Of 16-bit colour, Pillow keeps only the high bytes. The depth shows in the raw mode, until the image loads."""
    if image.mode.startswith("I") or not any(re.search(";16[BLN]", str(tile[3])) for tile in image.tile):
        return
    if value_range not in (None, (0, 65535)):
        raise ValueError("data.range cannot apply to 16-bit colour or alpha; save it as plain 16-bit grey")
    if 0 < np.asarray(image.convert("RGB")).max() < 16:
        warn_once(_UNUSED_BITS)


def _to_8_bits(image: Image.Image, value_range: tuple[float, float] | None) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    low, high = value_range or (0, 1 if image.mode == "F" else 65535)
    if value_range is None and (values.min() < low or values.max() > high):
        raise ValueError(f"its values run from {values.min():g} to {values.max():g}; set data.range to match")
    if value_range is None and image.mode != "F" and 0 < values.max() < 4096:
        warn_once(_UNUSED_BITS)
    grey = Image.fromarray(((values - low) / (high - low) * 255).round().clip(0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _check_bands(image: Image.Image) -> None:
    """Pillow drops bands beyond grey or RGB, such as a satellite's infrared, or takes them for transparency."""
    if not isinstance(image, TiffImageFile):
        if _alpha_is_data(image):  # The other formats state that the band is alpha.
            warn_once(
                "An image is translucent nearly everywhere, and is laid on data.background. If its alpha band holds "
                "data, flint cannot read that band; to keep it from fading the colours, fit with "
                "--set data.extra_bands=drop."
            )
        return
    bands = image.tag_v2.get(SAMPLESPERPIXEL, 1)
    if bands > len(image.getbands()) or 0 in image.tag_v2.get(EXTRASAMPLES, ()):
        raise ValueError(f"it has {bands} bands, and the last is data, not transparency. {_BANDS}")
    if image.is_animated:
        size = image.size
        image.seek(1)
        if image.size == size:  # A smaller page is a thumbnail.
            raise ValueError(f"it is a stack of {image.n_frames} pages, and only the first can be used. {_BANDS}")
        image.seek(0)
    if _alpha_is_data(image):
        raise ValueError(f"it has {bands} bands, and the last looks like data, though marked as alpha. {_BANDS}")


def _alpha_is_data(image: Image.Image) -> bool:
    """Real transparency leaves most pixels clear or solid, and hides no whole picture."""
    if image.mode not in ("RGBA", "LA"):
        return False
    alpha = np.asarray(image.getchannel("A"))
    if alpha.max() < 128 and np.ptp(np.asarray(image.convert("L"))) > 0:
        return True
    return bool(np.mean((alpha > 0) & (alpha < 250)) > 0.75)
