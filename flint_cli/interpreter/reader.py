"""Reading one tap."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.support.distributed import global_mean
from flint_cli.support.precision import full_precision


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

    @torch.no_grad()
    def follow(self, tap: Tensor, rate: float) -> None:
        """Move the running moments towards those of `tap` (N, h, w, channels), over all processes."""
        rows = tap.float().flatten(0, 2)
        self.mean.lerp_(global_mean(rows.mean(0)), rate)
        self.square.lerp_(global_mean(rows.square().mean(0)), rate)

    def spread(self) -> Tensor:
        """Each channel's standard deviation (channels,)."""
        variance = (self.square - self.mean.square()).clamp_min(0)
        # The floor keeps a channel that hardly ever fires from drowning the others when it does.
        return (variance + 0.01 * variance.mean() + 1e-12).sqrt()

    def standardise(self, tap: Tensor) -> Tensor:
        """`tap` (..., channels) with each channel at mean 0 and spread 1."""
        return (tap - self.mean) / self.spread()

    def atoms(self) -> Tensor:
        """The dictionary (J, channels). The factor lets it grow to a tap's size within a short training."""
        return 2 * self.rebuild.weight.T + self.rebuild.bias

    def hold_atoms(self, atoms: Tensor) -> None:
        """Set the dictionary (J, channels), and keep training from moving it."""
        self.rebuild.weight.data = atoms.T.contiguous() / 2
        self.rebuild.requires_grad_(False)

    def energy(self, tap: Tensor) -> Tensor:
        """The mean square (N, h, w, 1) of the standardised tap at each location."""
        with full_precision(tap.device):
            return ((tap - self.mean).square_() @ self.spread() ** -2)[..., None] / len(self.mean)

    def forward(self, tap: Tensor) -> Tensor:
        """Scores (N, h, w, 1 + J). Standardising the weights is far cheaper than standardising the tap."""
        weight = self.read.weight * (self.gain / self.spread())
        return F.linear(tap, weight, self.read.bias - (weight * self.mean).sum(1))
