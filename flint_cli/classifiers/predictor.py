"""The classifier f behind one face: pixels in, logits and taps out."""

import contextlib
from typing import Self

import torch
from torch import Tensor, nn

from flint_cli.classifiers.scores import Scores
from flint_cli.classifiers.taps import Tap, listening
from flint_cli.data.images import Preprocessing
from flint_cli.support.progress import log


class _Enough(Exception):
    """Ends a forward pass at its last tap."""


class Predictor(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, preprocessing: Preprocessing, channels_last: bool):
        super().__init__()
        self.memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.net = net.float()
        for parameter in net.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.clone(memory_format=self.memory_format)
        self.scores = Scores()
        self.taps: list[Tap] = []
        self.frozen = False
        self._differentiable: bool | None = None
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std).view(-1, 1, 1), persistent=False)

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def normalise(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.mean) / self.std).contiguous(memory_format=self.memory_format)

    def logits(self, pixels: Tensor) -> Tensor:
        """Logits (N, C) for pixels (N, channels, H, W) in [0, 1]."""
        return self.scores.logits(self.net(self.normalise(pixels)), len(pixels))

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Logits (N, C) and each tap (N, h, w, channels), from one pass."""
        found: dict[str, Tensor] = {}
        with self._recording(found, stop=False):
            logits = self.logits(pixels)
        return logits, [tap.arrange(found[tap.name]) for tap in self.taps]

    def tapped(self, pixels: Tensor) -> list[Tensor]:
        """The taps alone, running f no further than the last of them."""
        found: dict[str, Tensor] = {}
        with contextlib.suppress(_Enough), self._recording(found, stop=True):
            self.net(self.normalise(pixels))
        return [tap.arrange(found[tap.name]) for tap in self.taps]

    @torch.enable_grad()
    def passes_gradients(self, pixels: Tensor) -> bool:
        """Whether the taps can be differentiated by the input, as tried once on `pixels` (N, channels, H, W)."""
        if self._differentiable is None:
            self._differentiable = any(tap.requires_grad for tap in self.tapped(pixels.clone().requires_grad_()))
            if not self._differentiable:
                log.warning("AM+PI needs gradients, which the model cuts off with no_grad or detach.")
        return self._differentiable

    def _recording(self, found: dict[str, Tensor], stop: bool) -> contextlib.AbstractContextManager[None]:
        def record(name: str, output: Tensor) -> None:
            found[name] = output.clone()  # An in-place ReLU may come next.
            if stop and len(found) == len(self.taps):
                raise _Enough

        return listening(self.net, [tap.name for tap in self.taps], record)
