"""Whether two sets of images differ, judged from their pixels and with no model."""

import warnings

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ERROR_RATE
from flint_cli.support.devices import average_pool

IMAGES = 600
GRID = 4


def look_different(first: ImageSet, second: ImageSet) -> bool:
    """By Welch's test of the colour and the contrast in each cell of a coarse grid."""
    features = _described(first), _described(second)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A plain ground never varies.
        p_values = stats.ttest_ind(*features, equal_var=False).pvalue
    return bool((p_values < ERROR_RATE / len(p_values)).any())


def _described(images: ImageSet) -> np.ndarray:
    """Features (n, D) of a sample."""
    sample = images.subset(sample_indices(len(images), IMAGES, 0))
    return torch.cat([_cells(pixels).cpu() for _, pixels in sample.batches("Comparing the pixels")]).double().numpy()


def _cells(pixels: Tensor) -> Tensor:
    """Features (N, D) of `pixels` (N, channels, H, W)."""
    edges = pixels.mean(1, keepdim=True).diff(dim=3).abs()
    return torch.cat([average_pool(planes, (GRID, GRID)) for planes in (pixels, edges)], 1).flatten(1)
