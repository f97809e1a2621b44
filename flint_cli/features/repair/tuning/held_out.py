"""The images that choose among candidate weights, and that place the line between the classes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.repair.tuning.last_layer import find_last_layer, layer_logits
from flint_cli.features.repair.tuning.lbfgs import minimise
from flint_cli.features.repair.tuning.swapper import BATCH, Swapper
from flint_cli.support.distributed import from_rank_zero

# Of the held-out training images' weight. Left as they are, they share the shortcut, and would vote to keep it.
EDITED_SHARE = 0.75


class HeldOut:
    """Training images as they are and edited, the same way each time. Any `validation` images count as much again."""

    def __init__(self, swapper: Swapper, validation: Swapper | None = None):
        self.cut = swapper.cut
        self.images = len(swapper.located) + (len(validation.located) if validation else 0)
        views = [(swapper.plain, swapper.located, 1 - EDITED_SHARE if swapper.materials else 1)]
        if swapper.materials:
            random = torch.Generator().manual_seed(0)
            edited = [swapper.edited(rows, random) for rows in torch.arange(len(swapper.located)).split(BATCH)]
            views.append((torch.cat(edited), swapper.located, EDITED_SHARE))
        if validation:
            views.append((validation.plain, validation.located, 1))
        self.features = torch.cat([features for features, _, _ in views])
        self.labels = torch.cat([located.labels for _, located, _ in views])
        weights = torch.cat([share * located.weights / located.weights.sum() for _, located, share in views])
        self.weights = (weights / weights.mean()).float()

    @torch.no_grad()
    def loss(self) -> float:
        """The cross-entropy at the best offsets and temperature, so that a moved threshold gains nothing."""
        logits = self._logits()
        if not logits.isfinite().all():
            return torch.inf
        shift, scale = self._calibration(logits, lambda outputs: outputs)
        return from_rank_zero(float(self._total((logits + shift) * F.softplus(scale)) / len(logits)))

    @torch.no_grad()
    def centre_classes(self) -> None:
        """After a short tuning, the line between classes lies where the last batches left it. Move the last bias."""
        predictor = self.cut.predictor
        layer = find_last_layer(predictor, self.cut.probe)
        if layer is None or layer.bias is None:
            return
        found: list[Tensor] = []
        with layer.register_forward_hook(lambda _, __, output: found.append(output.float().cpu())):
            self._logits()
        shift, _ = self._calibration(torch.cat(found), lambda outputs: layer_logits(predictor, outputs))
        layer.bias.add_(from_rank_zero(shift).to(layer.bias))

    def _logits(self) -> Tensor:
        return torch.cat([self.cut.logits(batch).cpu() for batch in self.features.split(BATCH)])

    def _total(self, logits: Tensor) -> Tensor:
        return F.cross_entropy(logits, self.labels, reduction="none") @ self.weights

    def _calibration(self, outputs: Tensor, as_logits: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """The best shift (width,) of `outputs` (N, width), and the best scale before a softplus."""

        def loss(shift: Tensor, scale: Tensor) -> Tensor:
            # Unit normal priors keep a class with few images near where it was.
            priors = (shift.square().sum() + scale.square()) / 2
            # A tuned model is too sure of itself, and without the scale its few mistakes would decide the shift.
            return self._total(as_logits(outputs + shift) * F.softplus(scale)) + priors

        return minimise(loss, [torch.zeros(outputs.shape[1]), torch.zeros(())])
