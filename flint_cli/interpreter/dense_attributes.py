"""The paper's attribute network, which gives values but no maps."""

import torch
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Interpreter
from flint_cli.interpreter.network import AttributeNetwork, Attributes
from flint_cli.support.devices import average_pool


class DenseAttributes(AttributeNetwork):
    """A convolution per tap, another over them joined, pooling to 3x3 and a dense layer."""

    has_maps = False

    def __init__(self, taps: list[Tap], settings: Interpreter):
        super().__init__()
        assert settings.attributes
        self.convs = nn.ModuleList(nn.Conv2d(tap.channels, 64, 3, padding=1) for tap in taps)
        self.join = nn.Conv2d(64 * len(taps), 64, 3, padding=1) if len(taps) > 1 else nn.Identity()
        self.dense = nn.Linear(64 * 9, settings.attributes)
        self.grid = min(taps, key=lambda tap: tap.cells).grid

    def initial_head(self, attributes: int, classes: int) -> Tensor:
        return torch.empty(attributes, classes).uniform_(-1, 1) / attributes**0.5

    def forward(self, taps: list[Tensor]) -> Attributes:
        """Φ for `taps`, each (N, h, w, channels)."""
        parts = [conv(tap.permute(0, 3, 1, 2)).relu() for conv, tap in zip(self.convs, taps, strict=True)]
        if len(parts) > 1:
            parts = [self.join(torch.cat([average_pool(part, self.grid) for part in parts], 1)).relu()]
        return Attributes(self.dense(average_pool(parts[0], (3, 3)).flatten(1)).relu().float())
