"""Surroundings spread across an image and reach its edge. A subject is compact, wherever it stands."""

import torch
from torch import Tensor

# The outer band's width, as a share of the image's side.
BAND = 0.14
# Cells all over an image have a spread of 0.41, a strip from side to side 0.29, and a quarter of the image 0.2.
LEAST_SPREAD = 0.25
# Of the band's density of cells, over the whole image's.
LEAST_DENSITY = 0.6


def is_surroundings(cells: Tensor) -> bool:
    """Whether an attribute with these `cells` (N, h, w), from images that have it, is part of the surroundings."""
    cells = cells[cells.flatten(1).any(1)]
    return len(cells) > 0 and spread(cells) >= LEAST_SPREAD and edge_density(cells) >= LEAST_DENSITY


def spread(cells: Tensor) -> float:
    """How far an image's `cells` (N, h, w) typically lie from their own centre, as a share of its side."""
    weights = cells / cells.sum((1, 2), keepdim=True)
    variance = torch.zeros(len(cells))
    for along in (weights.sum(2), weights.sum(1)):
        places = _places(along.shape[1])
        variance += along @ places.square() - (along @ places).square()
    return float(variance.clamp_min(0).sqrt().median())


def edge_density(cells: Tensor) -> float:
    """The mean of `cells` (N, h, w) in the outer band, over their mean everywhere."""
    rows, columns = (_in_band(side) for side in cells.shape[1:])
    return float(cells[:, rows[:, None] | columns].mean() / cells.mean().clamp_min(1e-12))


def _places(side: int) -> Tensor:
    return (torch.arange(side) + 0.5) / side


def _in_band(side: int) -> Tensor:
    from_edge = torch.minimum(torch.arange(side), torch.arange(side).flip(0))
    return from_edge < max(round(BAND * side), 1)
