"""The loss terms of Parekh et al. 2021. Each is a batch mean."""

import torch.nn.functional as F
from torch import Tensor

from flint_cli.classifiers.tasks import SINGLE_LABEL, Task
from flint_cli.config.recipe import Term
from flint_cli.support.devices import average_pool
from flint_cli.support.distributed import global_mean


def scheduled_weight(term: Term, epochs_done: float) -> float:
    elapsed = epochs_done - (term.start - 1)
    if elapsed < 0:
        return 0.0
    return term.weight * min(elapsed / term.ramp, 1.0) if term.ramp else term.weight


def output_fidelity(logits: Tensor, scores: Tensor, form: str, temperature: float, task: Task = SINGLE_LABEL) -> Tensor:
    """L_of between f's `logits` and g's `scores`, both (N, C).

    The factor temperature² keeps the gradient's size independent of the temperature.
    """
    log_f = task.outcomes(logits / temperature)
    log_g = task.outcomes(scores / temperature)
    if form == "kl":
        terms = log_f.exp() * (log_f - log_g)
    elif form == "distill":
        terms = -log_f.detach().exp() * log_g
    else:
        terms = -log_g.exp() * log_f
    return terms.flatten(1).sum(1).mean() * temperature**2


def input_fidelity(rebuilt: Tensor, pixels: Tensor, error: str) -> Tensor:
    """L_if: the mean error per pixel of `rebuilt` (N, C, h, w) against `pixels` shrunk to its size."""
    if rebuilt.shape != pixels.shape:
        pixels = average_pool(pixels, (rebuilt.shape[2], rebuilt.shape[3]))
    return F.mse_loss(rebuilt, pixels) if error == "squared" else F.l1_loss(rebuilt, pixels)


def soft_entropy(values: Tensor) -> Tensor:
    """E(v) (...): the entropy of the softmax of `values` (..., J)."""
    log_shares = values.log_softmax(-1)
    return -(log_shares.exp() * log_shares).sum(-1)


def conciseness_and_diversity(values: Tensor) -> Tensor:
    """mean E(Φ) − E(mean Φ) for `values` (N, J). The second mean spans every process's batch."""
    return soft_entropy(values).mean() - soft_entropy(global_mean(values.mean(0)))
