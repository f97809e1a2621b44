"""A folder of mask images, named after the images that they are for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from flint_cli.data.annotations.matching import Matcher
from flint_cli.data.annotations.regions import Region, Size, check_proportions
from flint_cli.data.folders import image_files
from flint_cli.data.formats import PLAIN_FORMATS
from flint_cli.data.images import upright_turn
from flint_cli.data.mask_files import SUFFIX
from flint_cli.support.errors import InputError
from flint_cli.support.files import digest

REDRAW = "Save it as a PNG with the subject white on black."


@dataclass(frozen=True)
class Masks:
    paths: list[Path]

    @cached_property
    def is_empty(self) -> bool:
        return not any(_subject(path).any() for path in self.paths)

    def content(self) -> str:
        return repr(sorted(map(digest, self.paths)))

    def draw(self, size: Size) -> Image.Image:
        canvas = Image.new("L", size)
        for path in self.paths:
            mask = Image.fromarray(_subject(path)).convert("L")
            check_proportions(mask.size, size, path)
            canvas.paste(255, mask=mask.resize(size, Image.Resampling.BILINEAR))
        return canvas


def read_masks(folder: Path, matcher: Matcher) -> dict[str, Region]:
    by_text = defaultdict(list)
    for path in image_files(folder):
        if not matcher.is_image(path):
            text = path.relative_to(folder).with_suffix("").as_posix()
            by_text[text if matcher.find(text) else SUFFIX.sub("", text)].append(path)
    return {name: Masks(by_text[text]) for text, name in matcher.match(by_text).items()}


def check_polarity(folder: Path, regions: Iterable[Region]) -> None:
    """A close-up may fill its frame, but masks that mostly take in the whole rim and leave holes are inverted."""
    subjects = (_subject(region.paths[0]) for region in regions if isinstance(region, Masks))
    rims = [np.r_[mask[[0, -1]].ravel(), mask[:, [0, -1]].ravel()] for mask in subjects if 0 < mask.mean() < 1]
    if sum(rim.mean() > 0.8 for rim in rims) > len(rims) / 2:
        raise InputError(
            f"The masks in {folder} look inverted: most of them mark the edges of the image as the subject. "
            "Save them with the subject white on black."
        )


def _subject(path: Path) -> np.ndarray:
    """Bool (h, w), upright and at the mask's own size."""
    levels, is_lossy = _levels(path)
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
        raise InputError(f"{path} has no black background: its values run from {values[0]:g} to {peak:g}. {REDRAW}")
    return subject


def _levels(path: Path) -> tuple[np.ndarray, bool]:
    """Values (h, w) that are zero off the subject, and whether they hold JPEG noise."""
    try:
        with Image.open(path, formats=PLAIN_FORMATS) as file:
            file.load()
            is_lossy = file.format == "JPEG"
            turn = upright_turn(file)
            image = file.copy() if turn is None else file.transpose(turn)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a mask: {error}. {REDRAW}") from None
    if image.has_transparency_data:
        grey, alpha = np.asarray(image.convert("RGBA").convert("LA")).transpose(2, 0, 1)
        if alpha.min() == 0:
            # White on black with a clear margin is not a cut-out.
            is_drawn = np.unique(grey[alpha > 0]).tolist() == [0, 255]
            return np.minimum(grey, alpha) if is_drawn else alpha, False
    # Where a palette does not start with black, an image optimiser has ordered it, and only the colours count.
    has_ids = image.mode == "P" and not any((image.getpalette() or [])[:3])
    if has_ids or image.mode.startswith(("L", "I", "F")):
        return np.atleast_3d(np.asarray(image))[..., 0], is_lossy
    return np.asarray(image.convert("RGB")).max(2), is_lossy
