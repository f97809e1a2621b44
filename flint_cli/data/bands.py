"""Bands beyond grey or RGB, such as a satellite's infrared, which Pillow drops or takes for transparency."""

import functools

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import EXTRASAMPLES, SAMPLESPERPIXEL, TiffImageFile

from flint_cli.support.progress import log

_ADVICE = "flint reads only grey or RGB. If your model does too, fit with --set data.extra_bands=drop"


def without_extra_bands(image: Image.Image, rule: str | None) -> Image.Image:
    """Refuse or drop them, as `rule` says. With no rule they are left to Pillow."""
    if rule is None:
        return image
    if not isinstance(image, TiffImageFile):
        if not _alpha_is_data(image):
            return image
        if rule == "refuse":
            _warn_of_alpha()  # The other formats state that the band is alpha.
            return image
    elif rule == "refuse":
        _check_tiff(image)
    return image.convert(image.mode[:-1]) if _alpha_is_data(image) else image


def _check_tiff(image: TiffImageFile) -> None:
    bands = image.tag_v2.get(SAMPLESPERPIXEL, 1)
    if bands > len(image.getbands()) or 0 in image.tag_v2.get(EXTRASAMPLES, ()):
        raise ValueError(f"it has {bands} bands, and the last is data, not transparency. {_ADVICE}")
    if image.is_animated:
        size = image.size
        image.seek(1)
        is_stack = image.size == size  # A smaller page is a thumbnail.
        image.seek(0)
        if is_stack:
            raise ValueError(f"it is a stack of {image.n_frames} pages, and only the first can be used. {_ADVICE}")
    if _alpha_is_data(image):
        raise ValueError(f"it has {bands} bands, and the last looks like data, though marked as alpha. {_ADVICE}")


def _alpha_is_data(image: Image.Image) -> bool:
    """Real transparency leaves most pixels clear or solid, and hides no whole picture."""
    if image.mode not in ("RGBA", "LA"):
        return False
    alpha = np.asarray(image.getchannel("A"))
    if alpha.max() < 128 and np.ptp(np.asarray(image.convert("L"))) > 0:
        return True
    return bool(np.mean((alpha > 0) & (alpha < 250)) > 0.75)


@functools.cache
def _warn_of_alpha() -> None:
    log.warning(
        "An image is translucent nearly everywhere, and is laid on data.background. If its alpha band holds data, "
        "flint cannot read that band; to keep it from fading the colours, fit with --set data.extra_bands=drop."
    )
