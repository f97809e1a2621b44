"""Augmentation of whole batches, on their device."""

import torch
import torch.nn.functional as F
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


def random_crops(pixels: Tensor, chances: Tensor) -> Tensor:
    """Enlarge a part of each image (N, C, H, W), half to all of it a side, placed by `chances` (N, 4) in [0, 1]."""
    sides = 0.5 + 0.5 * (chances[:, :2] + chances[:, :1]) / 2
    centres = (2 * chances[:, 2:] - 1) * (1 - sides)
    transforms = torch.cat([sides.diag_embed(), centres[:, :, None]], 2).to(pixels.device)
    places = F.affine_grid(transforms, list(pixels.shape), align_corners=False)
    return F.grid_sample(pixels, places, padding_mode="border", align_corners=False)


def balanced_draws(classes: Tensor, count: int, random: torch.Generator) -> Tensor:
    """`count` indices into `classes` (N,), each class about equally often."""
    sizes = classes.bincount().double()
    # A class with only a stray image or two is raised at most twentyfold.
    weights = 1 / sizes.clamp_min(sizes.max() / 20)
    return torch.multinomial(weights[classes], count, replacement=True, generator=random)
