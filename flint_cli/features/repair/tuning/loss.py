"""What a repair minimises, and how in a small convex fit."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.samples import UNLABELLED


def repair_losses(views: Sequence[Tensor], labels: Tensor, offsets: Tensor) -> Tensor:
    """Each image's (N,), from the logits (N, C) of one or two `views`. Each must be right, and two must be the same.

    An image whose label (N,) is −1 only has to get the same answer. `offsets` (N, C) are added to the logits.
    """
    labels, offsets = labels.to(views[0].device), offsets.to(views[0].device)
    wrong = [F.cross_entropy(one + offsets, labels, ignore_index=UNLABELLED, reduction="none") for one in views]
    first, second = views[0].log_softmax(1), views[-1].log_softmax(1)
    # The symmetric Kullback-Leibler divergence. Matching the logits instead would shrink them, at a cost in accuracy.
    return torch.stack(wrong).mean(0) + ((first.exp() - second.exp()) * (first - second)).sum(1)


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
