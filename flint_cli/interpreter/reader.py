"""Reading the taps onto one grid."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.interpreter.network import AttributeNetwork
from flint_cli.interpreter.regions import resize_grid
from flint_cli.support.devices import full_precision
from flint_cli.support.distributed import global_mean


class TapReader(nn.Module):
    """A 1x1 convolution over a standardised tap."""

    mean: Tensor
    square: Tensor

    def __init__(self, channels: int, outputs: int, gain: float):
        super().__init__()
        self.gain = gain
        self.read = nn.Linear(channels, outputs)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("square", torch.ones(channels))

    def spread(self) -> Tensor:
        """Each channel's standard deviation (channels,)."""
        variance = (self.square - self.mean.square()).clamp_min(0)
        # The floor keeps a channel that hardly ever fires from drowning the others when it does.
        return (variance + 0.01 * variance.mean() + 1e-12).sqrt()

    def standardise(self, tap: Tensor) -> Tensor:
        """`tap` (..., channels) with each channel at mean 0 and spread 1."""
        return (tap - self.mean) / self.spread()

    def forward(self, tap: Tensor) -> Tensor:
        """(N, h, w, outputs). Standardising the weights is far cheaper than standardising the tap."""
        weight = self.read.weight * (self.gain / self.spread())
        return F.linear(tap, weight, self.read.bias - (weight * self.mean).sum(1))


class GridNetwork(AttributeNetwork):
    """A Ψ that reads every tap onto the grid of the finest."""

    has_maps = True

    def __init__(self, taps: list[Tap], outputs: int, fine_gain: float):
        super().__init__()
        coarsest = min((tap.cells for tap in taps if tap.cells > 1), default=1)
        readers = [TapReader(tap.channels, outputs, fine_gain if tap.cells > coarsest else 1.0) for tap in taps]
        self.readers = cast(list[TapReader], nn.ModuleList(readers))
        self.taps = taps
        self.finest = max(range(len(taps)), key=lambda i: taps[i].cells)
        self.grid = taps[self.finest].grid

    def embed(self, taps: list[Tensor]) -> Tensor:
        """The readers' sum (N, h, w, outputs) for `taps`, each (N, h', w', channels)."""
        by_grid: dict[torch.Size, Tensor] = {}
        for reader, tap in zip(self.readers, taps, strict=True):
            read = reader(tap).float()
            size = tap.shape[1:3]
            by_grid[size] = by_grid[size] + read if size in by_grid else read
        first, *rest = (resize_grid(read, self.grid) for read in by_grid.values())
        return sum(rest, first)

    @torch.no_grad()
    def follow(self, taps: list[Tensor], rate: float) -> None:
        """Move the running moments towards those of `taps` in all processes, by `rate`."""
        for reader, tap in zip(self.readers, taps, strict=True):
            rows = tap.float().flatten(0, 2)
            reader.mean.lerp_(global_mean(rows.mean(0)), rate)
            reader.square.lerp_(global_mean(rows.square().mean(0)), rate)

    def energy(self, taps: list[Tensor]) -> Tensor:
        """The mean square (N, h, w, 1) of the finest tap, standardised."""
        reader = self.readers[self.finest]
        with full_precision(reader.mean.device):
            squares = (taps[self.finest].detach() - reader.mean).square_()
            return (squares @ reader.spread() ** -2)[..., None] / len(reader.mean)
