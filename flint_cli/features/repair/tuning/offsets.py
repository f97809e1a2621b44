"""After a short tuning, the line between two classes lies where the last few batches left it. This centres it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.repair.tuning.last_layer import find_last_layer, layer_logits
from flint_cli.features.repair.tuning.lbfgs import minimise
from flint_cli.features.repair.tuning.located import evening_weights
from flint_cli.features.repair.tuning.swapper import Swapper
from flint_cli.support.distributed import from_rank_zero


@torch.no_grad()
def centre_classes(held_out: Swapper) -> None:
    """Shift the last layer's bias, if there is one, so that no class is favoured on the held-out images."""
    predictor = held_out.cut.predictor
    layer = find_last_layer(predictor, held_out.cut.probe)
    if layer is None or layer.bias is None:
        return
    found: list[Tensor] = []
    with layer.register_forward_hook(lambda _, __, output: found.append(output.float().cpu())):
        labels = held_out.labels[torch.cat([indices for indices, _ in held_out.trials()])]
    outputs = torch.cat(found)
    weights = evening_weights(labels, torch.zeros_like(labels)).float()

    def loss(shift: Tensor, log_scale: Tensor) -> Tensor:
        # A tuned model is too sure of itself, and without the scale its few mistakes would decide the shift.
        logits = layer_logits(predictor, outputs + shift) * log_scale.exp()
        # Unit normal priors keep a class with few images near where it was.
        priors = (shift.square().sum() + log_scale.square()) / 2
        return F.cross_entropy(logits, labels, reduction="none") @ weights + priors

    shift, _ = minimise(loss, [torch.zeros(layer.out_features), torch.zeros(())])
    layer.bias.add_(from_rank_zero(shift).to(layer.bias))
