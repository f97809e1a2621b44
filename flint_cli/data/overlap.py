"""Test images that are also training images, which flatter every figure measured on them."""

import hashlib

import numpy as np

from flint_cli.data.imageset import ImageSet
from flint_cli.support.errors import listing
from flint_cli.support.progress import log


def warn_of_overlap(train: ImageSet, test: ImageSet) -> None:
    """Pixels are compared where both sets hold them, which also finds a copy in another format; else files are."""
    if train.held is not None and test.held is not None:
        shared = np.isin(_pixel_digests(test.held.cpu().numpy()), _pixel_digests(train.held.cpu().numpy()))
    else:
        shared = np.isin(test.digests, train.digests)
    if copies := np.flatnonzero(shared).tolist():
        log.warning(
            f"{len(copies):,} of the {len(test):,} test images are also training images, so the figures may be "
            f"too good. Remove the copies: {listing(map(test.samples.name, copies), 3)}."
        )


def _pixel_digests(pixels: np.ndarray) -> np.ndarray:
    """A digest (N,) of each image (N, H, W, C)."""
    return np.array([hashlib.sha256(image.tobytes()).digest() for image in pixels])
