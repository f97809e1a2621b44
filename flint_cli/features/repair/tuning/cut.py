"""A classifier seen as two parts, with no knowledge of its code: what leads to a tap, and what follows it."""

from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.taps import Tap
from flint_cli.support.devices import runs_in_bf16


class Cut:
    """It is tried on the pixels `probe` (N, channels, H, W)."""

    def __init__(self, predictor: Predictor, tap: Tap, probe: Tensor):
        self.predictor = predictor
        self.tap = tap
        self.probe = probe
        self.in_bf16 = runs_in_bf16(predictor.logits, probe)

    def logits(self, pixels: Tensor) -> Tensor:
        """Logits (N, C) for `pixels` (N, channels, H, W), as quickly as the device allows."""
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.in_bf16):
            return self.predictor.logits(pixels).float()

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
