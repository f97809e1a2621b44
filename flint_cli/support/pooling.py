"""Adaptive pooling that runs on every device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def average_pool(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """`F.adaptive_avg_pool2d` of `planes` (N, C, H, W) to (N, C, *size).

    Apple's MPS has it only for sizes that divide the input's, so there it is two matrix products.
    """
    if planes.device.type == "mps":
        return pool_by_products(planes, size)
    return F.adaptive_avg_pool2d(planes, size)


def pool_by_products(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """`planes` (N, C, H, W) averaged to (N, C, *size), over the windows that torch's adaptive pooling uses."""
    rows = _windows(planes.shape[2], size[0]).to(planes)
    columns = _windows(planes.shape[3], size[1]).to(planes)
    return rows @ planes @ columns.T


def _windows(length: int, count: int) -> Tensor:
    """Weights (count, length): window i averages from floor(i · length / count) to ceil((i + 1) · length / count)."""
    edges = torch.arange(count + 1)[:, None] * length
    places = torch.arange(length) * count
    inside = (places + count > edges[:-1]) & (places < edges[1:])
    weights = inside.float()
    return weights / weights.sum(1, keepdim=True)
