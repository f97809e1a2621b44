"""The attribute network Ψ."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Interpreter
from flint_cli.interpreter.network import Attributes
from flint_cli.interpreter.reader import GridNetwork
from flint_cli.support.devices import full_precision

# Makes a head with weights near 1 give logits of a classifier's usual size from the first step.
START_GAIN = 16.0


class MapAttributes(GridNetwork):
    """Prototypes compete for each location, and each measures how much of its thing is there.

    An attribute is the sum of the prototypes that show one thing. A prototype that is in none stands for nothing.
    """

    members: Tensor
    origin: Tensor

    def __init__(self, taps: list[Tap], settings: Interpreter):
        assert settings.attributes and settings.prototypes and settings.dimensions
        super().__init__(taps, settings.dimensions, settings.fine_gain)
        self.match = nn.Linear(settings.dimensions, settings.prototypes)
        self.amount = nn.Linear(settings.dimensions, settings.prototypes)
        self.match.weight.data *= 0.5
        self.amount.weight.data.zero_()
        self.amount.bias.data.fill_(1)
        owners = torch.arange(settings.prototypes) % settings.attributes
        self.register_buffer("members", START_GAIN * F.one_hot(owners, settings.attributes).float())
        self.register_buffer("origin", torch.zeros(*self.grid, settings.dimensions))
        self.per_location = settings.per_location

    def initial_head(self, attributes: int, classes: int) -> Tensor:
        # Each class starts out with some attributes, so that a rare one gets any. Training is free to share them.
        return torch.eye(classes)[torch.arange(attributes) % classes] + 0.01 * torch.randn(attributes, classes)

    def embed(self, taps: list[Tensor]) -> Tensor:
        """Cells (N, h, w, dimensions), measured from what holds nothing."""
        return super().embed(taps).sub_(self.origin)

    def forward(self, taps: list[Tensor]) -> Attributes:
        """Φ for `taps`, each (N, h, w, channels)."""
        cells = self.embed(taps)
        with full_precision(cells.device):
            shares = self.match(cells).softmax(3)
            parts = shares * F.softplus(self.amount(cells))
            if self.per_location:
                maps = strongest(parts @ self.members, self.per_location)
                return Attributes(maps.mean((1, 2)), maps, shares=shares)
            return Attributes(parts.mean((1, 2)) @ self.members, parts, self.members, shares)


def strongest(maps: Tensor, count: int) -> Tensor:
    """`maps` (N, h, w, J) with only the `count` largest at each location."""
    return maps * (maps >= maps.topk(min(count, maps.shape[3]), 3).values[..., -1:])
