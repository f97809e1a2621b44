"""Projecting the user's factors out of the last layer, so that within a class no score goes with any of them.

Reweighting alone leaves much of such a tie: the few images that break it are soon learnt by heart.
"""

import torch
from torch import Tensor, nn

from flint_cli.data.factors import UNKNOWN


@torch.no_grad()
def project_out(layer: nn.Linear, inputs: Tensor, labels: Tensor, factors: Tensor) -> None:
    """Change the `layer`'s scores for its `inputs` (N, D) as little as will untie them from `factors` (N, K).

    A factor is 1, 0 or UNKNOWN. One that never varies within a class (N,) cannot be told from it, and stays.
    """
    inputs = inputs.cpu().double()
    features = _within_classes(inputs, labels, torch.ones_like(inputs, dtype=torch.bool))
    ties = features.T @ _within_classes(factors.double(), labels, factors != UNKNOWN)
    covariance = features.T @ features
    # Without this shrinkage, the change would lie along directions that only these images vary in.
    shrunk = covariance + covariance.diagonal().mean().clamp_min(1e-12) * torch.eye(len(covariance))
    directions = torch.linalg.solve(shrunk, ties)
    change = -layer.weight.cpu().double() @ ties @ torch.linalg.pinv(ties.T @ directions, rtol=1e-9) @ directions.T
    layer.weight.add_(change.to(layer.weight))
    if layer.bias is not None:
        layer.bias.sub_((change @ inputs.mean(0)).to(layer.bias))


def _within_classes(values: Tensor, labels: Tensor, is_known: Tensor) -> Tensor:
    """`values` (N, K) less their class's mean, and 0 where they are not known (N, K)."""
    zeros = values.new_zeros(int(labels.max()) + 1, values.shape[1])
    sums, counts = (zeros.index_add(0, labels, part) for part in (values * is_known, is_known.double()))
    return (values - (sums / counts.clamp_min(1))[labels]) * is_known
