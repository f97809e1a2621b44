"""A user's own operating point, as a change to the logits, so that the largest logit is the user's decision."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.support.errors import InputError, suggestion


def by_index(thresholds: dict[str, float], classes: list[str]) -> dict[int, float]:
    for name in thresholds:
        if name not in classes:
            raise InputError(f"model.thresholds: there is no class '{name}'. {suggestion(name, classes)}")
    return {classes.index(name): threshold for name, threshold in thresholds.items()}


def at_thresholds(logits: Tensor, thresholds: dict[int, float]) -> Tensor:
    """Logits (N, C) in which a class with a threshold leads if its probability by `logits` (N, C) is over that.

    Of several such classes, the one that is furthest over in log-odds leads. Of none, the likeliest class without a
    threshold does. With two classes, this only subtracts the threshold's log-odds from its class's logit.
    """
    margins = {c: _log_odds(logits, c) - math.log(limit / (1 - limit)) for c, limit in sorted(thresholds.items())}
    free = [c for c in range(logits.shape[1]) if c not in thresholds]
    if not free:
        return F.logsigmoid(torch.stack(list(margins.values()), 1))
    rival = logits[:, free].amax(1)
    moved = logits.clone()
    for c, margin in margins.items():
        moved[:, c] = rival + margin
    return moved


def _log_odds(logits: Tensor, c: int) -> Tensor:
    """Of class `c` against all the others (N,)."""
    others = torch.cat([logits[:, :c], logits[:, c + 1 :]], 1)
    return logits[:, c] - others.logsumexp(1)
