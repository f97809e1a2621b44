"""Edits to pixels that give a subject other surroundings."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The subject's edge may lie this far beyond its mask, as a share of the side.
RIM = 0.06
# A hole is filled from the same image, moved by these shares of its height and width. Sideways keeps the horizon.
SLIDES = ((0, 1 / 2), (0, 1 / 4), (0, -1 / 4), (1 / 2, 0), (1 / 4, 0), (-1 / 4, 0), (1 / 2, 1 / 2))
# With less of the image in its mask, the subject was probably missed. With more, there is nothing to swap.
SUBJECT_SHARES = (0.01, 0.9)


def can_swap(subjects: Tensor) -> Tensor:
    """Which masks (N, 1, H, W) hold a subject, and leave something around it (N,)."""
    shares = subjects.flatten(1).float().mean(1)
    return (shares >= SUBJECT_SHARES[0]) & (shares <= SUBJECT_SHARES[1])


def backdrops(pixels: Tensor, subjects: Tensor) -> Tensor:
    """`pixels` (N, channels, H, W) with their `subjects` (N, 1, H, W) painted over with their own surroundings."""
    hole = grown(subjects, RIM)
    mean = (pixels * ~hole).sum((2, 3), keepdim=True) / (~hole).sum((2, 3), keepdim=True).clamp_min(1)
    filled = torch.where(hole, mean, pixels)
    left = hole
    for down, across in SLIDES:
        shift = (round(down * pixels.shape[2]), round(across * pixels.shape[3]))
        usable = left & ~hole.roll(shift, (2, 3))
        filled = torch.where(usable, pixels.roll(shift, (2, 3)), filled)
        left = left & ~usable
    return filled


def grown(masks: Tensor, share: float) -> Tensor:
    """`masks` (N, 1, H, W) with a rim that is this `share` of the side."""
    reach = round(share * max(masks.shape[2:]))
    across = F.max_pool2d(masks.float(), (1, 2 * reach + 1), 1, (0, reach))
    return F.max_pool2d(across, (2 * reach + 1, 1), 1, (reach, 0)) > 0


def pixel_masks(cells: Tensor, size: tuple[int, ...]) -> Tensor:
    """Masks of cells (N, h, w) as masks of pixels (N, 1, H, W)."""
    return F.interpolate(cells[:, None].float(), size, mode="nearest-exact") > 0
