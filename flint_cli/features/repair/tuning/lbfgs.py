"""Small convex fits."""

from collections.abc import Callable

import torch
from torch import Tensor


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
