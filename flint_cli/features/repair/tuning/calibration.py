"""Scoring weights so that a moved threshold gains nothing, and placing the line between the classes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.repair.tuning.images import BATCH, TuningImages
from flint_cli.features.repair.tuning.last_layer import find_last_layer, layer_logits
from flint_cli.features.repair.tuning.loss import minimise
from flint_cli.support.distributed import from_rank_zero


class Validation:
    """Images as they are and edited, the same way each time. As they are, they may share the shortcut."""

    def __init__(self, images: TuningImages):
        self.images = images
        self.views = [images.plain]
        if images.edits:
            random = torch.Generator().manual_seed(0)
            batches = torch.arange(len(images.rows)).split(BATCH)
            self.views.append(torch.cat([images.views(places, random)[0] for places in batches]))

    @torch.no_grad()
    def losses(self) -> Tensor:
        """Each image's cross-entropy (N,), weighted, at the best offsets and temperature."""
        logits = torch.cat([self.images.cut.logits(batch).cpu() for view in self.views for batch in view.split(BATCH)])
        labels, weights = (one.repeat(len(self.views)) for one in (self.images.labels, self.images.weights))
        if not logits.isfinite().all():
            return torch.full_like(self.images.weights, torch.inf)
        shift, scale = _calibration(logits, labels, weights, lambda outputs: outputs)
        losses = F.cross_entropy((logits + shift) * F.softplus(scale), labels, reduction="none") * weights
        return from_rank_zero(losses.view(len(self.views), -1).mean(0))


@torch.no_grad()
def centre_classes(sets: list[TuningImages]) -> None:
    """Move the last bias so that classes fare alike in the unedited `sets`, since an edit can favour one of them."""
    cut = sets[0].cut
    layer = find_last_layer(cut.predictor, cut.probe)
    if layer is None or layer.bias is None:
        return
    found: list[Tensor] = []
    with layer.register_forward_hook(lambda _, __, output: found.append(output.float().cpu())):
        for batch in torch.cat([one.plain for one in sets]).split(BATCH):
            cut.logits(batch)
    labels = torch.cat([one.labels for one in sets])
    weights = torch.cat([one.weights / one.weights.sum() for one in sets])
    shift, _ = _calibration(torch.cat(found), labels, weights, lambda outputs: layer_logits(cut.predictor, outputs))
    layer.bias.add_(from_rank_zero(shift).to(layer.bias))


def _calibration(
    outputs: Tensor, labels: Tensor, weights: Tensor, as_logits: Callable[[Tensor], Tensor]
) -> list[Tensor]:
    """The best shift (width,) of `outputs` (N, width), and the best scale before a softplus."""
    weights = (weights / weights.mean()).float()

    def loss(shift: Tensor, scale: Tensor) -> Tensor:
        # Unit normal priors keep a class with few images near where it was.
        priors = (shift.square().sum() + scale.square()) / 2
        # A tuned model is too sure of itself, and without the scale its few mistakes would decide the shift.
        return (
            F.cross_entropy(as_logits(outputs + shift) * F.softplus(scale), labels, reduction="none") @ weights + priors
        )

    return minimise(loss, [torch.zeros(outputs.shape[1]), torch.zeros(())])
