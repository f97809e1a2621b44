"""Augmentation of whole batches, on their device."""

import torch
from torch import Tensor


def flip_and_shift(pixels: Tensor, flips: Tensor, shifts: Tensor) -> Tensor:
    """Mirror the images (N, H, W, C) where `flips` (N,) is set and move each by `shifts` (N, 2).

    One gather does both. Edge pixels repeat into the gap.
    """
    count, height, width, channels = pixels.shape
    rows = (torch.arange(height, device=pixels.device) + shifts[:, :1]).clamp(0, height - 1)
    columns = (torch.arange(width, device=pixels.device) + shifts[:, 1:]).clamp(0, width - 1)
    columns = torch.where(flips[:, None], width - 1 - columns, columns)
    places = (rows[:, :, None] * width + columns[:, None, :]).view(count, -1, 1)
    return pixels.flatten(1, 2).gather(1, places.expand(-1, -1, channels)).view(pixels.shape)
