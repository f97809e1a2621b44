"""What the classifier sees in each part of an image, before any attribute."""

import torch
from torch import Tensor

from flint_cli.interpreter.regions import resize_grid
from flint_cli.run.run import Run

MOST_CELLS_A_SIDE = 14
MOST_CHANNELS = 256


@torch.no_grad()
def read_cells(run: Run, pixels: Tensor) -> Tensor:
    """Features (N, h, w, D) of pixels (N, C, H, W), from the last tap but one: the last sees mostly the class."""
    taps = run.model.predictor.tapped(pixels)
    taps = [tap for tap in taps if tap.shape[1] * tap.shape[2] > 1] or taps
    cells = taps[max(len(taps) - 2, 0)].float()
    cells = resize_grid(cells, (min(cells.shape[1], MOST_CELLS_A_SIDE), min(cells.shape[2], MOST_CELLS_A_SIDE)))
    channels = cells.shape[3]
    if channels <= MOST_CHANNELS:
        return cells
    # A random projection keeps distances, and bounds the memory.
    return cells @ torch.randn(channels, MOST_CHANNELS, generator=torch.Generator().manual_seed(0)).to(cells)
