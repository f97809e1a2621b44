"""A classifier seen as two parts, with no knowledge of its code: what leads to a tap, and what follows it."""

from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.taps import Tap, recording_until_last
from flint_cli.support.devices import runs_in_bf16

# A layer's output is kept in place of the pixels only if it is at most this many times as large.
MOST_GROWTH = 2


class Cut:
    """It is tried on the pixels `probe` (N, channels, H, W).

    The first part never changes, so an image need pass it only once. In a model that cannot be entered at the tap,
    as when a skip connection goes round it, the `features` are the pixels themselves.
    """

    def __init__(self, predictor: Predictor, tap: Tap, probe: Tensor):
        self.predictor = predictor
        self.tap = tap
        self.probe = probe
        self.in_bf16 = runs_in_bf16(predictor.logits, probe)
        self.can_enter = self._can_enter()

    @torch.no_grad()
    def features(self, pixels: Tensor) -> Tensor:
        """What the second part takes (N, ...), for `pixels` (N, channels, H, W)."""
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.in_bf16):
            return (self._output(pixels) if self.can_enter else pixels).bfloat16()

    def logits(self, features: Tensor) -> Tensor:
        """Logits (N, C) for `features` (N, ...), as quickly as the device allows."""
        with torch.autocast(features.device.type, torch.bfloat16, enabled=self.in_bf16):
            if self.can_enter:
                return self.predictor.logits_after(self.tap.name, features.float(), self.probe[:1]).float()
            return self.predictor.logits(features.float()).float()

    def _output(self, pixels: Tensor) -> Tensor:
        found: list[Tensor] = []
        with recording_until_last(self.predictor.net, [self.tap.name], lambda _, output: found.append(output.clone())):
            self.predictor.net(self.predictor.normalise(pixels))
        return found[0]

    @torch.no_grad()
    def _can_enter(self) -> bool:
        output = self._output(self.probe)
        if self.tap.batch_axis or len(output) != len(self.probe) or output.numel() > MOST_GROWTH * self.probe.numel():
            return False
        try:
            entered = self.predictor.logits_after(self.tap.name, output, torch.zeros_like(self.probe[:1]))
        except Exception:  # The model's own code can raise anything when the batch grows halfway.
            return False
        expected = self.predictor.logits(self.probe)
        return entered.shape == expected.shape and torch.allclose(entered, expected, atol=1e-3)

    @torch.enable_grad()
    def later_parameters(self) -> list[nn.Parameter]:
        """Those that act on the logits other than through the tap."""
        parameters = [parameter for parameter in self.predictor.parameters() if parameter.is_floating_point()]
        try:
            for parameter in parameters:
                parameter.requires_grad_(True)
            with self.predictor.net.get_submodule(self.tap.name).register_forward_hook(_detached):
                total = self.predictor.logits(self.probe).sum()
            if not total.requires_grad:
                return []
            gradients = torch.autograd.grad(total, parameters, allow_unused=True)
        finally:
            self.predictor.requires_grad_(False)
        return [parameter for parameter, gradient in zip(parameters, gradients, strict=True) if gradient is not None]


def _detached(module: nn.Module, inputs: Any, output: Any) -> Any:
    if isinstance(output, tuple | list):
        return (output[0].detach().clone(), *output[1:])
    return output.detach().clone()
