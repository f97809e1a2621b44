"""Small convex fits."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.repair.tuning.located import evening_weights


@torch.enable_grad()
def minimise(loss: Callable[..., Tensor], start: list[Tensor]) -> list[Tensor]:
    """The arguments, shaped like `start`, at which `loss` is least."""
    values = [value.clone(memory_format=torch.contiguous_format).requires_grad_() for value in start]
    optimiser = torch.optim.LBFGS(values, max_iter=100, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        found = loss(*values)
        found.backward()
        return found

    optimiser.step(evaluate)
    return [value.detach() for value in values]


def fit_classes(features: Tensor, labels: Tensor, classes: int) -> Callable[[Tensor], Tensor]:
    """A function from features (n, D) to classes (n,): a logistic regression in which classes count alike."""
    mean = features.mean(0)
    spread = features.std(0, correction=0).clamp_min(1e-6)
    weights = evening_weights(labels, torch.zeros_like(labels)).float()

    def scores(rows: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        return (rows - mean) / spread @ matrix + bias

    def loss(matrix: Tensor, bias: Tensor) -> Tensor:
        losses = F.cross_entropy(scores(features, matrix, bias), labels, reduction="none")
        return (losses * weights).mean() + 0.01 * matrix.square().sum() / classes

    fitted = minimise(loss, [torch.zeros(features.shape[1], classes), torch.zeros(classes)])
    return lambda rows: scores(rows, *fitted).argmax(1)
