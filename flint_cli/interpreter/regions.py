"""From attribute maps to regions of the image."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.support.devices import average_pool

# An attribute's region is where its map passes this share of the map's own peak.
REGION_ABOVE = 0.25


def resize_grid(grid: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, h, w, C) to (N, *size, C): averaged when shrinking, interpolated when growing."""
    if grid.shape[1:3] == size:
        return grid
    planes = grid.permute(0, 3, 1, 2)
    shrinking = size[0] < grid.shape[1]
    planes = average_pool(planes, size) if shrinking else F.interpolate(planes, size, mode="bilinear")
    return planes.permute(0, 2, 3, 1)


def box_blur(grid: Tensor) -> Tensor:
    """The mean of each cell of `grid` (N, h, w, C) and its neighbours."""
    return F.avg_pool2d(grid.permute(0, 3, 1, 2), 3, 1, 1, count_include_pad=False).permute(0, 2, 3, 1)


def unusualness(energy: Tensor) -> Tensor:
    """A tap's `energy` (N, h, w, 1), smoothed. The power favours the most unusual, such as a small mark."""
    energy = energy**1.5
    return energy + box_blur(energy)


def enlarge(maps: Tensor, size: torch.Size | tuple[int, int]) -> Tensor:
    """Maps (N, h, w) at the image's `size`, as (N, 1, H, W)."""
    return F.interpolate(maps[:, None], tuple(size), mode="bilinear")


def region(maps: Tensor, size: torch.Size, above: float = REGION_ABOVE) -> Tensor:
    """Masks (N, 1, H, W) of where maps (N, h, w) fire, with a margin: a cell responds to more than its own pixels."""
    large = enlarge(maps, size)
    margin = math.ceil(0.6 * size[0] / maps.shape[1])
    firing = (large > above * large.amax((2, 3), keepdim=True)).float()
    for reach in ((margin, 0), (0, margin)):
        firing = F.max_pool2d(firing, [2 * side + 1 for side in reach], 1, reach)
    return firing > 0


def highest(ranking: Tensor, share: float) -> Tensor:
    """A mask (N, 1, H, W) of exactly the `share` of pixels that `ranking` (N, 1, H, W) puts highest."""
    flat = ranking.flatten(1)
    chosen = flat.topk(round(share * flat.shape[1]), 1, sorted=False).indices
    return torch.zeros_like(flat, dtype=torch.bool).scatter_(1, chosen, True).view(ranking.shape)


def hide(pixels: Tensor, mask: Tensor, colour: list[float]) -> Tensor:
    """Paint the masked part of `pixels` (N, C, H, W) in one colour."""
    return torch.where(mask, pixels.new_tensor(colour).view(-1, 1, 1), pixels)


def peak(attribute_map: Tensor) -> tuple[float, float]:
    """The centre of the strongest cell of a map (h, w), as shares of the width and height."""
    row, column = divmod(int(attribute_map.argmax()), attribute_map.shape[1])
    return (column + 0.5) / attribute_map.shape[1], (row + 0.5) / attribute_map.shape[0]
