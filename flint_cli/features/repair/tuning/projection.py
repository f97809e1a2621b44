"""Projecting the user's factors out of the last layer, so that within a class no score goes with any of them.

Reweighting alone leaves much of such a correlation: the few images that break it are soon learnt by heart.
"""

import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor, nn

from flint_cli.data.factors import UNKNOWN
from flint_cli.experiment import ERROR_RATE


@torch.no_grad()
def project_out(layer: nn.Linear, inputs: Tensor, labels: Tensor, factors: Tensor) -> bool:
    """Change the `layer`'s scores for its `inputs` (N, D) as little as will decorrelate them from `factors` (N, K).

    A factor is 1, 0 or UNKNOWN. Each costs the layer a direction, so one goes only if the scores surely go with it
    within a class (N,). Returns whether any went.
    """
    inputs = inputs.cpu().double()
    weight = layer.weight.cpu().double()
    features = _within_classes(inputs, labels, torch.ones_like(inputs, dtype=torch.bool))
    values = _within_classes(factors.double(), labels, factors != UNKNOWN)
    covariance = features.T @ features
    # Without this shrinkage, the change would lie along directions that only these images vary in.
    shrunk = covariance + covariance.diagonal().mean().clamp_min(1e-12) * torch.eye(len(covariance))
    goes = torch.zeros(factors.shape[1], dtype=torch.bool)
    change = torch.zeros_like(weight)
    # Taking some factors out can correlate the scores with another.
    while (is_new := _are_correlated(features @ (weight + change).T, values) & ~goes).any():
        goes |= is_new
        products = features.T @ values[:, goes]
        directions = torch.linalg.solve(shrunk, products)
        change = -weight @ products @ torch.linalg.pinv(products.T @ directions, rtol=1e-9) @ directions.T
    layer.weight.add_(change.to(layer.weight))
    if layer.bias is not None:
        layer.bias.sub_((change @ inputs.mean(0)).to(layer.bias))
    return bool(goes.any())


def _are_correlated(scores: Tensor, values: Tensor) -> Tensor:
    """Which of centred `values` (N, K) correlate with any of centred `scores` (N, C) beyond chance, as (K,)."""
    errors = len(scores) ** 0.5 * F.normalize(values, dim=0).T @ F.normalize(scores, dim=0)
    return (errors.abs() > float(stats.norm.isf(ERROR_RATE / 2 / errors.numel()))).any(1)


def _within_classes(values: Tensor, labels: Tensor, is_known: Tensor) -> Tensor:
    """`values` (N, K) less their class's mean, and 0 where they are not known (N, K)."""
    zeros = values.new_zeros(int(labels.max()) + 1, values.shape[1])
    sums, counts = (zeros.index_add(0, labels, part) for part in (values * is_known, is_known.double()))
    return (values - (sums / counts.clamp_min(1))[labels]) * is_known
