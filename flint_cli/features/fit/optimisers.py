"""The optimisers and their schedule."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.classifiers.builtin import BATCH_NORM_NETS
from flint_cli.config.recipe import Recipe, Train
from flint_cli.interpreter.model import Flint

MUON_RATE = 6.0
MUON_MOMENTUM = 0.8
WARM_UP = 0.1


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al. 2024), for convolutions that batch norm follows.

    torch's own takes only matrices and iterates in bf16, which many CPUs lack.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MUON_MOMENTUM)
                update = _orthogonalise(weight.grad.lerp(momentum, MUON_MOMENTUM).reshape(len(weight), -1))
                # Batch norm ignores the weight's size; holding it fixed makes the rate a relative step.
                weight.mul_(len(weight) ** 0.5 / weight.norm())
                weight.sub_(update.view(weight.shape), alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1 with three Newton-Schulz steps."""
    x = matrix / (matrix.norm() + 1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrix.dtype)


def build_optimisers(model: Flint, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each parameter group keeps its peak rate under `peak`."""
    settings = recipe.train
    convolutions: list[Tensor] = []
    if settings.muon and recipe.model.name in BATCH_NORM_NETS and not model.predictor.frozen:
        convolutions = [layer.weight for layer in model.predictor.modules() if isinstance(layer, nn.Conv2d)][1:]
    predictor = [p for p in model.predictor.parameters() if p.requires_grad and p not in set(convolutions)]
    interpreter = [model.head, *model.attributes.parameters(), *model.decoder.parameters()]
    interpreter += [model.bias] if model.bias is not None else []
    predictor_rate = settings.lr * settings.predictor_lr
    groups = [{"params": interpreter, "lr": settings.lr}, {"params": predictor, "lr": predictor_rate}]
    fused = model.head.device.type in ("cpu", "cuda")
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=fused)
    ]
    if convolutions:
        optimisers.append(Muon(convolutions, MUON_RATE * predictor_rate))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak"] = group["lr"]
    return optimisers


def rate_factor(settings: Train, step: int, steps_per_epoch: int) -> float:
    """The learning rate at `step`, as a share of its peak."""
    total = steps_per_epoch * settings.epochs
    reached = [epoch for epoch in settings.lr_steps if epoch <= step // steps_per_epoch + 1]
    factor = settings.lr_steps[max(reached)] if reached else 1.0
    if settings.schedule == "triangle":
        factor *= min((step + 1) / (WARM_UP * total), (1 - step / total) / (1 - WARM_UP), 1.0)
    return factor
