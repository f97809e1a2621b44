"""What kind of image a file holds, by its first bytes, since names are often wrong or have no extension."""

import functools
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image, ImageFile, UnidentifiedImageError

from flint_cli.support.errors import InputError

MAX_PIXELS = 100_000_000
# Formats that need an extra are listed even without it, so that they are refused by name and not passed over.
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
IMAGE_SUFFIXES |= {".dcm", ".dicom", ".heic", ".heif", ".avif"}
# Pictures that flint does not read, though a camera's raw file starts as a TIFF does.
OTHER_PICTURES = {".jp2", ".jxl", ".psd", ".svg", ".tga", ".exr", ".nii", ".cr2", ".cr3", ".nef", ".dng", ".arw"}
_NEVER_IMAGES = {".txt", ".xml", ".json", ".csv", ".npy", ".bak", ".orig", *OTHER_PICTURES}
PLAIN_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_SIGNATURES = {
    # A file without the preamble begins at once with a low tag of group 2 or 8, and then that tag's type or length.
    "DICOM": rb".{128}DICM|[\x02\x08]\x00[\x00-\x20]\x00([A-Z]{2}|.\x00\x00\x00)",
    "AVIF": rb"....ftyp.{0,20}avi[fs]",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "other": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|P[56]\s",
}

# Our own limit stands in for Pillow's warning, which starts a little below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def has_image_suffix(text: str) -> bool:
    _, dot, suffix = text.rpartition(".")
    return (dot + suffix).lower() in IMAGE_SUFFIXES


def is_image(path: Path) -> bool:
    """By its suffix, or else by its content: scanners and upload forms give their files none."""
    if has_image_suffix(path.name):
        return True
    may_be_one = path.suffix.lower() not in _NEVER_IMAGES and path.name != "DICOMDIR" and path.is_file()
    return may_be_one and _signature(path) is not None


def special_format(path: Path) -> str | None:
    """DICOM, HEIF or AVIF, which not every installation reads, or else None."""
    return kind if (kind := _signature(path)) in ("DICOM", "HEIF", "AVIF") else None


def _signature(path: Path) -> str | None:
    """None also for a file that cannot be read: whoever opens it next says why."""
    head = b""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(132)
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Whatever a decoder raises in here is given as a fault of the file."""
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        why = f"damaged or not an image in a format that flint reads ({', '.join(PLAIN_FORMATS)}, AVIF, HEIC, DICOM)"
        if _signature(path) == "TIFF":
            why = "a damaged TIFF, or one with bands that are neither grey nor RGB. Save the bands to use as those"
        raise InputError(f"{path} is {why if path.stat().st_size else 'empty'}.") from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, RuntimeError, struct.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def open_header(path: Path, special: str | None = None) -> ImageFile.ImageFile:
    """The file, not yet decoded, if it is within the limit. `special` is its `special_format`."""
    if special == "HEIF" and not _has_heif():
        raise InputError(f"{path} is a HEIC file. To read it: pip install 'flint-interpret[heic]'")
    if special == "AVIF" and ".avif" not in Image.registered_extensions():
        raise InputError(f"{path} is an AVIF file. To read it: pip install --upgrade pillow")
    image = Image.open(path, formats=(special,) if special else PLAIN_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


@functools.cache
def _has_heif() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True
