"""The decoder d, which rebuilds a small copy of the input from the attributes."""

import math

from torch import Tensor, nn

# J numbers hold no more detail than this, whatever the input's size.
DECODED_SIDE = 32


class Decoder(nn.Module):
    def __init__(self, attributes: int, channels: int, size: tuple[int, int], widths: list[int]):
        super().__init__()
        self.size = (min(size[0], DECODED_SIDE), min(size[1], DECODED_SIDE))
        self.channels = channels
        outputs = channels * math.prod(self.size)
        if not widths:
            self.layers = nn.Sequential(nn.Linear(attributes, 64), nn.ReLU(), nn.Linear(64, outputs))
            return
        seed = (widths[0], math.ceil(self.size[0] / 4), math.ceil(self.size[1] / 4))
        self.layers = nn.Sequential(
            nn.Linear(attributes, math.prod(seed)),
            nn.ReLU(),
            nn.Unflatten(1, seed),
            nn.ConvTranspose2d(widths[0], widths[1], 4, stride=2, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(widths[1], widths[2], 4, stride=2, padding=1),
            nn.Flatten(),
        )
        produced = widths[2] * 16 * seed[1] * seed[2]
        if produced != outputs:
            self.layers.extend([nn.ReLU(), nn.Linear(produced, outputs)])

    def forward(self, values: Tensor) -> Tensor:
        """Pixels (N, channels, h, w) from attributes (N, J)."""
        return self.layers(values).float().view(len(values), self.channels, *self.size)
