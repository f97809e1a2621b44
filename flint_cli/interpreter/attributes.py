"""The attribute networks Ψ that give a map per attribute."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.support.precision import full_precision

# Makes a head with weights near 1 give logits of a classifier's usual size from the first step.
MAP_GAIN = 16.0


@dataclass(frozen=True)
class Attributes:
    """Φ as `values` (N, J), and what makes the maps where Ψ has any.

    `salience` (N, h, w, 1) is how much a location matters, and `shares` (N, h, w, J) what is there.
    `strength`, of either shape, scales the shares into maps.
    """

    values: Tensor
    salience: Tensor | None = None
    shares: Tensor | None = None
    strength: Tensor | None = None

    @cached_property
    def maps(self) -> Tensor | None:
        """(N, h, w, J), whose means are the values. Training does without them."""
        return None if self.shares is None or self.strength is None else self.shares * self.strength


def resize_grid(grid: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, h, w, C) to (N, *size, C): averaged when shrinking, interpolated when growing."""
    if grid.shape[1:3] == size:
        return grid
    planes = grid.permute(0, 3, 1, 2)
    shrinking = size[0] < grid.shape[1]
    planes = F.adaptive_avg_pool2d(planes, size) if shrinking else F.interpolate(planes, size, mode="bilinear")
    return planes.permute(0, 2, 3, 1)


def home_classes(attributes: int, classes: int) -> Tensor:
    """Attributes dealt evenly among the classes, as a one-hot (J, C)."""
    return torch.eye(classes)[torch.arange(attributes) % classes]


class TapReader(nn.Module):
    """A 1x1 convolution over a standardised tap, and each attribute's typical features in that tap."""

    mean: Tensor
    square: Tensor

    def __init__(self, channels: int, attributes: int, gain: float):
        super().__init__()
        self.gain = gain
        self.read = nn.Linear(channels, 1 + attributes)
        self.rebuild = nn.Linear(attributes, channels)
        self.read.weight.data *= 0.3
        # Atoms start near zero: random ones would make the first sharp choice of an attribute a loss.
        self.rebuild.weight.data *= 0.1
        self.rebuild.bias.data.zero_()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("square", torch.ones(channels))

    def spread(self) -> Tensor:
        variance = (self.square - self.mean.square()).clamp_min(0)
        # The floor keeps a channel that hardly ever fires from drowning the others when it does.
        return (variance + 0.01 * variance.mean() + 1e-12).sqrt()

    def standardise(self, tap: Tensor) -> Tensor:
        return (tap - self.mean) / self.spread()

    def atoms(self) -> Tensor:
        """The dictionary (J, channels). The factor lets it grow to a tap's size within a short training."""
        return 2 * self.rebuild.weight.T + self.rebuild.bias

    def energy(self, tap: Tensor) -> Tensor:
        """The mean square (N, h, w, 1) of the standardised tap at each location."""
        with full_precision(tap.device):
            return ((tap - self.mean).square_() @ self.spread() ** -2)[..., None] / len(self.mean)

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
        strength = MAP_GAIN * salience
        with full_precision(shares.device):
            totals = strength.flatten(1)[:, None] @ shares.flatten(1, 2)
        return Attributes(totals[:, 0] / (self.grid[0] * self.grid[1]), salience, shares, strength)


class ClassMapAttributes(MapAttributes):
    """Each class's attributes divide up that class's own evidence map, read linearly from the last tap.

    f's scores are nearly linear in that tap, so few images are enough to match them.
    """

    homes: Tensor

    def __init__(self, taps: list[Tap], attributes: int, per_location: int | None, fine_gain: float, classes: int):
        super().__init__(taps, attributes, per_location, fine_gain)
        self.evidence = nn.Linear(taps[-1].channels, classes)
        self.evidence.weight.data *= 0.1
        self.register_buffer("homes", home_classes(attributes, classes), persistent=False)

    def forward(self, taps: list[Tensor]) -> Attributes:
        found, last = super().forward(taps), self.readers[-1]
        assert found.shares is not None and isinstance(last, TapReader)
        evidence = resize_grid(F.softplus(self.evidence(last.standardise(taps[-1])).float() + 1), self.grid)
        with full_precision(evidence.device):
            shares = found.shares + 1e-12
            strength = ((evidence / (shares @ self.homes)) @ self.homes.T) * (MAP_GAIN / 4)
        return replace(found, values=(shares * strength).mean((1, 2)), shares=shares, strength=strength)
