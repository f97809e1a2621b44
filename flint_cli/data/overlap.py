"""Test images that leak from the training images, and so flatter every figure measured on them."""

import numpy as np

from flint_cli.data.copies import copies_of
from flint_cli.data.imageset import ImageSet
from flint_cli.support.errors import listing
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero


def leaks(train: ImageSet, test: ImageSet) -> tuple[np.ndarray, np.ndarray]:
    """Which `test` images (N,) are copies of a training image, and which are of the same group as one."""
    copied = on_rank_zero(lambda: copies_of(train.samples, test.samples, test.settings))
    return copied, test.samples.shares_group(train.samples)


def warn_of_leaks(train: ImageSet, test: ImageSet) -> np.ndarray:
    """Returns which `test` images (N,) leak in either way."""
    copied, grouped = leaks(train, test)
    if copies := np.flatnonzero(copied).tolist():
        log.warning(
            f"{len(copies):,} of the {len(test):,} test images are also training images, or copies of them, so the "
            f"figures may be too good. Remove the copies: {listing(map(test.samples.name, copies), 3)}."
        )
    if grouped.any():
        log.warning(
            f"{grouped.sum():,} of the {len(test):,} test images share their {test.samples.group_column} with a "
            "training image, so the figures may be too good. Split the data by that column."
        )
    return np.asarray(copied | grouped)
