"""The attribute networks Ψ."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.models.taps import Tap

# Makes a head with weights near 1 give logits of a classifier's usual size from the first step.
MAP_GAIN = 16.0


@dataclass(frozen=True)
class Attributes:
    """Φ as `values` (N, J). Where Ψ gives maps, the values are the means of `maps` (N, h, w, J).

    A map is `salience` (N, h, w, 1), how much a location matters, times `shares` (N, h, w, J), what is there.
    """

    values: Tensor
    maps: Tensor | None = None
    salience: Tensor | None = None
    shares: Tensor | None = None


def resize_grid(grid: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, h, w, C) to (N, *size, C): averaged when shrinking, interpolated when growing."""
    if grid.shape[1:3] == size:
        return grid
    planes = grid.permute(0, 3, 1, 2)
    shrinking = size[0] < grid.shape[1]
    planes = F.adaptive_avg_pool2d(planes, size) if shrinking else F.interpolate(planes, size, mode="bilinear")
    return planes.permute(0, 2, 3, 1)


class TapReader(nn.Module):
    """A 1x1 convolution over a standardised tap, and the dictionary that rebuilds the tap from attributes."""

    mean: Tensor
    square: Tensor

    def __init__(self, channels: int, attributes: int, gain: float):
        super().__init__()
        self.gain = gain
        self.read = nn.Linear(channels, 1 + attributes)
        self.rebuild = nn.Linear(attributes, channels)
        self.read.weight.data *= 0.3
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("square", torch.ones(channels))

    def spread(self) -> Tensor:
        variance = (self.square - self.mean.square()).clamp_min(0)
        # The floor keeps a channel that hardly ever fires from drowning the others when it does.
        return (variance + 0.01 * variance.mean() + 1e-12).sqrt()

    def standardise(self, tap: Tensor) -> Tensor:
        return (tap - self.mean) / self.spread()

    def forward(self, tap: Tensor) -> Tensor:
        """Scores (N, h, w, 1 + J). Standardising the weights is far cheaper than standardising the tap."""
        weight = self.read.weight * (self.gain / self.spread())
        return F.linear(tap, weight, self.read.bias - (weight * self.mean).sum(1))


class MapAttributes(nn.Module):
    """Attributes compete for each location of the finest tap's grid."""

    def __init__(self, taps: list[Tap], attributes: int, per_location: int | None, fine_gain: float = 1.0):
        super().__init__()
        coarsest = min((tap.cells for tap in taps if tap.cells > 1), default=1)
        self.readers = nn.ModuleList(
            TapReader(tap.channels, attributes, fine_gain if tap.cells > coarsest else 1.0) for tap in taps
        )
        self.grid = max(taps, key=lambda tap: tap.cells).grid
        self.per_location = min(per_location, attributes) if per_location else None

    def forward(self, taps: list[Tensor]) -> Attributes:
        by_grid: dict[torch.Size, Tensor] = {}
        for reader, tap in zip(self.readers, taps, strict=True):
            scores, size = reader(tap).float(), tap.shape[1:3]
            by_grid[size] = by_grid[size] + scores if size in by_grid else scores
        first, *rest = (resize_grid(scores, self.grid) for scores in by_grid.values())
        salience, scores = sum(rest, first).split([1, first.shape[3] - 1], 3)
        # The floor spares the CPU denormal numbers, which are many times slower.
        salience = F.softplus(salience.clamp_min(-20) + 1)
        shares = scores.softmax(3)
        if self.per_location:
            shares = shares * (shares >= shares.topk(self.per_location, 3).values[..., -1:])
        maps = shares * (MAP_GAIN * salience)
        return Attributes(maps.mean((1, 2)), maps, salience, shares)


class DenseAttributes(nn.Module):
    """The paper's Ψ: a convolution per tap, another over them joined, pooling to 3x3 and a dense layer."""

    def __init__(self, taps: list[Tap], attributes: int):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(tap.channels, 64, 3, padding=1) for tap in taps)
        self.join = nn.Conv2d(64 * len(taps), 64, 3, padding=1) if len(taps) > 1 else nn.Identity()
        self.dense = nn.Linear(64 * 9, attributes)
        self.grid = min(taps, key=lambda tap: tap.cells).grid

    def forward(self, taps: list[Tensor]) -> Attributes:
        parts = [conv(tap.permute(0, 3, 1, 2)).relu() for conv, tap in zip(self.convs, taps, strict=True)]
        if len(parts) > 1:
            parts = [self.join(torch.cat([F.adaptive_avg_pool2d(part, self.grid) for part in parts], 1)).relu()]
        return Attributes(self.dense(F.adaptive_avg_pool2d(parts[0], 3).flatten(1)).relu().float())
