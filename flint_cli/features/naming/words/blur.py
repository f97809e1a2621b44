"""Blur, measured in the pixels: an image-text model sees through it, and names the blurred thing."""

import torch.nn.functional as F
from torch import Tensor

BLUR = "blur"
# Blur is the name only for an attribute that it predicts this well, as plain scenes are often a little soft.
LEAST_BLUR_SCORE = 0.9
LONGEST_SIDE = 160
# In a photo that is in focus, fine edges have about half the contrast of coarse ones.
SOFT_BELOW = 0.35


def blurriness(pixels: Tensor) -> Tensor:
    """(N,) for images (N, C, H, W): above 0 if even their strongest edges are soft."""
    grey = pixels.cpu().mean(1, keepdim=True)
    if max(grey.shape[2:]) > LONGEST_SIDE:
        grey = F.interpolate(grey, LONGEST_SIDE, mode="bilinear", antialias=True)
    # The floor makes a blank image count as sharp.
    sharpness = (_edge_contrast(grey, 1) + 1e-4) / (_edge_contrast(grey, 4) + 1e-4)
    return (SOFT_BELOW - sharpness).clamp_min(0)


def _edge_contrast(grey: Tensor, reach: int) -> Tensor:
    """(N,): how far the pixels that stand out most differ from the mean within `reach` of them."""
    around = F.avg_pool2d(F.pad(grey, [reach] * 4, mode="replicate"), 2 * reach + 1, 1)
    return (grey - around).abs().flatten(1).quantile(0.99, dim=1)
