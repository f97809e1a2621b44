"""Edits that take a shortcut's meaning away: other surroundings round a subject, and a mark on any class."""

import torch
import torch.nn.functional as F
from torch import Tensor

# A rim is as many whole cells as fit in this share of the side. On a coarser grid, one cell may be all of a subject.
RIM = 1 / 12


def fill_places(donor_masks: Tensor, random: torch.Generator) -> Tensor:
    """For each cell, the cell (N, h * w) of the donor to copy, given where the donors show context (N, h, w).

    It is the same cell where that is context, which keeps the sky above the sea. Where the donor's own subject
    stands, it is any cell of its context.
    """
    masks = donor_masks.flatten(1)
    cells = masks.shape[1]
    anywhere = torch.multinomial(masks.float() + 1e-9, cells, replacement=True, generator=random)
    return torch.where(masks, torch.arange(cells), anywhere)


def widened(masks: Tensor) -> Tensor:
    """`masks` (N, h, w) with a rim round them."""
    reach = int(RIM * min(masks.shape[1:]))
    return F.max_pool2d(masks[:, None].float(), 2 * reach + 1, 1, reach)[:, 0] > 0


def swap_pixels(pixels: Tensor, masks: Tensor, donors: Tensor, places: Tensor) -> Tensor:
    """`pixels` (N, channels, H, W), with the cells in `masks` (N, h, w) taken from `places` (N, h * w) of `donors`."""
    count, _, height, width = pixels.shape
    rows, columns = masks.shape[1:]
    moves = (places - torch.arange(rows * columns)).view(masks.shape)
    own_rows = torch.arange(rows)[:, None]
    row_moves = (places.view(masks.shape) // columns) - own_rows
    column_moves = moves - row_moves * columns
    down = (_blocks(row_moves, (height, width)) * height / rows).round().long()
    across = (_blocks(column_moves, (height, width)) * width / columns).round().long()
    y = (torch.arange(height)[:, None] + down).clamp(0, height - 1)
    x = (torch.arange(width) + across).clamp(0, width - 1)
    sources = (y * width + x).view(count, 1, -1).to(pixels.device)
    filling = donors.flatten(2).take_along_dim(sources, 2).view(pixels.shape)
    return torch.where(pixel_masks(masks, (height, width)).to(pixels.device), filling, pixels)


def pixel_masks(masks: Tensor, size: tuple[int, ...]) -> Tensor:
    """Masks of cells (N, h, w) as masks of pixels (N, 1, H, W)."""
    return _blocks(masks, size) > 0


def _blocks(grid: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(grid[:, None].float(), size, mode="nearest-exact")
