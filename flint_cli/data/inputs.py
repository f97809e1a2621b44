"""What `explain` is given, opened one by one: files, folders, Pillow images, arrays and tensors."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from flint_cli.data.folders import image_files
from flint_cli.data.images import Preprocessing, as_image, plain_image
from flint_cli.data.tensors import Normalisation
from flint_cli.data.threads import ahead
from flint_cli.support.errors import InputError
from flint_cli.support.files import file_stem

ImageInput = str | Path | Image.Image | np.ndarray | Tensor
PHOTO_SIDE = 1024
# An image counts as colour where a twentieth of its pixels have channels this far apart.
COLOUR_ABOVE = 40


@dataclass(frozen=True)
class Opened:
    """An upright image of `size` (width, height), and the model's view of it as `pixels` (H, W, C) from 0 to 255.

    `stem` names its files, and `photo` is a small copy for pictures. `is_input` says that it came as the
    model's input, so that nothing was done to it.
    """

    name: str
    stem: str
    size: tuple[int, int]
    pixels: np.ndarray
    photo: Image.Image | None
    is_colour: bool
    path: Path | None = None
    is_input: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Unreadable:
    image: str
    error: str


def open_inputs(
    inputs: Iterable[ImageInput], steps: Preprocessing, invert: bool, photos: bool
) -> Iterator[Opened | Unreadable]:
    """In input order. A folder stands for the images in it, and a batch for each of its images."""
    return ahead(lambda item: _open(item, steps, invert, photos), _expand(inputs))


def _expand(inputs: Iterable[ImageInput]) -> Iterator[ImageInput | Unreadable]:
    for item in inputs:
        if isinstance(item, Tensor):
            item = item.detach().cpu()
            item = (item.float() if item.is_floating_point() else item).numpy()
        if isinstance(item, np.ndarray):
            yield from item if item.ndim == 4 else [item]
        elif isinstance(item, Image.Image):
            yield item
        elif isinstance(item, str | Path):
            yield from _files(item)
        else:
            raise InputError(f"Cannot explain a {type(item).__name__}. Give paths, Pillow images, arrays or tensors.")


def _files(item: str | Path) -> list[ImageInput | Unreadable]:
    try:
        if not Path(item).is_dir():
            return [item]
        return [*image_files(Path(item))] or [Unreadable(str(item), f"{item} is a folder with no images.")]
    except OSError as error:
        return [Unreadable(str(item), f"{item} cannot be read: {error.strerror}.")]


def _open(item: ImageInput | Unreadable, steps: Preprocessing, invert: bool, photos: bool) -> Opened | Unreadable:
    if isinstance(item, Unreadable):
        return item
    if isinstance(item, np.ndarray) and item.dtype != np.uint8:
        return _as_input(item, steps, invert, photos)
    path = Path(item) if isinstance(item, str | Path) else None
    if path:
        try:
            image = steps.open(path)
        except InputError as error:
            return Unreadable(str(item), str(error))
    else:
        image = item if isinstance(item, Image.Image) else as_image(np.asarray(item))
        image = plain_image(image, steps.range, steps.background, steps.exif)
    stem = file_stem(path.stem, str(path.absolute())) if path else _stem(image.tobytes())
    image = ImageOps.invert(image) if invert else image
    photo = _small_copy(image) if photos else None
    return Opened(str(item) if path else "image", stem, image.size, steps.pixels(image), photo, _is_colour(image), path)


def _as_input(values: np.ndarray, steps: Preprocessing, invert: bool, photos: bool) -> Opened:
    wanted = (steps.channels, *steps.size)
    if values.dtype.kind != "f" or values.shape != wanted:
        raise InputError(
            f"Cannot explain {values.dtype} values shaped {list(values.shape)}. Give the model's own input, as floats "
            f"shaped {list(wanted)} or a batch of those, or give an image of any size as uint8."
        )
    pixels = Normalisation(steps.mean, steps.std, steps.bgr).undo(values.astype(np.float32).transpose(1, 2, 0))
    pixels = 255 - pixels if invert else pixels
    image = as_image(np.nan_to_num(pixels).round().clip(0, 255).astype(np.uint8))
    photo = _small_copy(image) if photos else None
    return Opened("image", _stem(pixels.tobytes()), image.size, pixels, photo, _is_colour(image), is_input=True)


def _stem(content: bytes) -> str:
    return file_stem("image", hashlib.sha256(content).hexdigest())


def _small_copy(image: Image.Image) -> Image.Image:
    photo = image.convert("RGB")
    photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
    return photo


def _is_colour(image: Image.Image) -> bool:
    pixels = np.asarray(image.resize((32, 32), Image.Resampling.NEAREST).convert("RGB"))
    return bool(np.quantile(np.ptp(pixels, axis=2), 0.95) > COLOUR_ABOVE)
