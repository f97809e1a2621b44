"""Edits that take a shortcut's meaning away: other surroundings round a subject, and a mark on any class."""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.support.pooling import average_pool


def fill_places(donor_masks: Tensor, random: torch.Generator) -> Tensor:
    """For each cell, the cell (N, h * w) of the donor to copy, given where the donors show context (N, h, w).

    It is the same cell where that is context, which keeps the sky above the sea. Where the donor's own subject
    stands, it is any cell of its context.
    """
    masks = donor_masks.flatten(1)
    cells = masks.shape[1]
    anywhere = torch.multinomial(masks.float() + 1e-9, cells, replacement=True, generator=random)
    return torch.where(masks, torch.arange(cells), anywhere)


def swap_cells(cells: Tensor, masks: Tensor, donors: Tensor, places: Tensor) -> Tensor:
    """`cells` (N, h, w, channels), with those in `masks` (N, h, w) taken from `places` (N, h * w) of `donors`."""
    filling = donors.flatten(1, 2).take_along_dim(places[..., None].to(cells.device), 1).view(cells.shape)
    return torch.where(masks[..., None].to(cells.device), filling, cells)


def swap_pixels(pixels: Tensor, masks: Tensor, donors: Tensor, places: Tensor) -> Tensor:
    """The same for images (N, channels, H, W): each cell is the block of pixels under it."""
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


def on_grid(masks: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Masks (N, h, w) on another `grid`, whose cells go by the majority."""
    return average_pool(masks[:, None].float(), (grid[0], grid[1]))[:, 0] > 0.5


def _blocks(grid: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(grid[:, None].float(), size, mode="nearest-exact")
