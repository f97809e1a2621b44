"""A frame, or the bars of a letterbox: an even strip along the edge that ends in a straight line."""

import torch
from torch import Tensor

DEEPEST = 0.25
EVEN_WITHIN = 0.03
# The line is a step of at least this much, along this share of the side.
STEP = 0.06
LINE_SHARE = 0.6


def has_frame(pixels: Tensor) -> Tensor:
    """Which images (N, C, H, W) have such a strip on two opposite sides, as (N,)."""
    turned = pixels.transpose(2, 3)
    top, bottom, left, right = (_starts_with_strip(x) for x in (pixels, pixels.flip(2), turned, turned.flip(2)))
    return ((top & bottom) | (left & right)).cpu()


def _starts_with_strip(pixels: Tensor) -> Tensor:
    rows = pixels[:, :, : max(round(DEEPEST * pixels.shape[2]), 3)]
    colour = rows[:, :, :1].median(3, keepdim=True).values
    distance = (rows - colour).abs().amax(1)
    is_even = distance.mean(2) < EVEN_WITHIN
    depth = is_even.int().cumprod(1).sum(1)
    # Resampling smears the line over a row, so look at the one after.
    beyond = distance[torch.arange(len(rows)), (depth + 1).clamp_max(rows.shape[2] - 1)]
    return (depth > 0) & (depth < rows.shape[2]) & ((beyond > STEP).float().mean(1) > LINE_SHARE)
