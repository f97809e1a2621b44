"""A folder of mask images, named after the images that they are for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from flint_cli.data.annotations.objects import Shapes, Size, check_proportions
from flint_cli.data.folders import MASK_SUFFIX
from flint_cli.data.formats import decoding, is_image, open_header
from flint_cli.data.images import upright
from flint_cli.data.lookup import Matcher
from flint_cli.support.errors import InputError
from flint_cli.support.files import digest

REDRAW = "Save it as a PNG with the subject white on black."
VOID = 255
VOID_COLOUR = (224, 224, 192)
# Ids count up from 1. Shades that only tell objects apart, such as 85, 170 and 255, start higher.
FIRST_ID_BELOW = 32
TRIED = 30


@dataclass(frozen=True)
class Masks:
    """The files of one image. In a source that `has_void`, 255 is neither subject nor background."""

    paths: list[Path]
    has_void: bool
    draws_void: bool = False

    @cached_property
    def is_empty(self) -> bool:
        return not any(self.subject(path).any() for path in self.paths)

    def content(self) -> str:
        return repr((sorted(map(digest, self.paths)), self.has_void))

    def draw(self, size: Size) -> Image.Image:
        canvas = Image.new("L", size)
        for path in self.paths:
            mask = Image.fromarray(_levels(path)[0] == VOID if self.draws_void else self.subject(path)).convert("L")
            check_proportions(mask.size, size, path)
            canvas.paste(255, mask=mask.resize(size, Image.Resampling.BILINEAR))
        return canvas

    def subject(self, path: Path) -> np.ndarray:
        """Bool (h, w), upright and at the mask's own size."""
        levels, is_lossy = _levels(path)
        levels = np.where(levels == VOID, 0, levels) if self.has_void else levels
        values = np.unique(levels)
        peak = float(values[-1])
        if len(values) > 64 and ((levels > 0.2 * peak) & (levels < 0.8 * peak)).mean() > 0.3:
            raise InputError(f"{path} looks like a photo or a heat map, not a mask. {REDRAW}")
        if is_lossy and 0 < peak < 32:
            raise InputError(f"{path} is too faint to tell from JPEG noise: its values reach {peak:g}. {REDRAW}")
        # Object ids count up from 1, with at most 255 for a void. Blur and old JPEG noise leave many values near white.
        is_soft = peak <= 255 and (values > 224).sum() > 3
        subject = levels > (peak / 3 if is_lossy or is_soft else 0.5)
        if subject.all() and (len(values) > 1 or peak not in (1, 255)):
            raise InputError(f"{path} has no black background: its darkest value is {values[0]:g}. {REDRAW}")
        return subject


Region = Shapes | Masks


def read_masks(files: list[Path], matcher: Matcher) -> dict[str, Region]:
    masks = [path for path in files if is_image(path) and os.path.realpath(path) not in matcher.files.real_names]
    return as_masks(matcher.match_files(masks, MASK_SUFFIX))


def as_masks(files: dict[str, list[Path]]) -> dict[str, Region]:
    """One mask with only 0 and 255 cannot show which 255 is, so a sample of them all decides."""
    tried = list(files.values())[:: len(files) // TRIED + 1]
    votes = [vote for paths in tried if (vote := _shows_void(paths[0])) is not None]
    has_void = sum(votes) > len(votes) / 2
    return {name: Masks(paths, has_void) for name, paths in files.items()}


def _shows_void(path: Path) -> bool | None:
    """Whether 255 stands beside ids, or None if the mask has no 255."""
    levels, is_lossy = _levels(path)
    values = np.unique(levels[levels > 0])
    if VOID not in values:
        return None
    return bool(not is_lossy and values[0] < FIRST_ID_BELOW and (values > 224).sum() == 1)


def check_polarity(folder: Path, regions: Iterable[Region]) -> None:
    """A close-up may fill its frame, but masks that mostly take in the whole rim and leave holes are inverted."""
    subjects = (region.subject(region.paths[0]) for region in regions if isinstance(region, Masks))
    rims = [np.r_[mask[[0, -1]].ravel(), mask[:, [0, -1]].ravel()] for mask in subjects if 0 < mask.mean() < 1]
    if sum(rim.mean() > 0.8 for rim in rims) > len(rims) / 2:
        raise InputError(
            f"The masks in {folder} look inverted: most of them mark the edges of the image as the subject. "
            "Save them with the subject white on black."
        )


def _levels(path: Path) -> tuple[np.ndarray, bool]:
    """Values (h, w) that are zero off the subject, and whether they hold JPEG noise."""
    with decoding(path):
        try:
            with open_header(path) as file:
                is_lossy = file.format == "JPEG"
                image = upright(file)
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"{path} cannot be read as a mask: {error}. {REDRAW}") from None
    if image.has_transparency_data:
        grey, alpha = np.asarray(image.convert("RGBA").convert("LA")).transpose(2, 0, 1)
        if alpha.min() == 0:
            # White on black with a clear margin is not a cut-out.
            is_drawn = np.unique(grey[alpha > 0]).tolist() == [0, 255]
            return np.minimum(grey, alpha) if is_drawn else alpha, False
    # Where a palette does not start with black, an image optimiser has ordered it, and only the colours count.
    has_ids = image.mode == "P" and not any((image.getpalette() or [])[:3])
    if has_ids and tuple((image.getpalette() or [])[3 * VOID :]) == VOID_COLOUR:
        image = image.convert("RGB")
    elif has_ids or image.mode.startswith(("L", "I", "F")):
        return np.atleast_3d(np.asarray(image))[..., 0], is_lossy
    colours = np.asarray(image.convert("RGB"))
    is_void = (colours == VOID_COLOUR).all(2)
    return np.where(is_void, VOID, colours.max(2) > 0) if is_void.any() and not is_lossy else colours.max(2), is_lossy
