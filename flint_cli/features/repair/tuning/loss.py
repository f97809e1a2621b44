"""What a repair minimises."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.samples import UNLABELLED


def repair_loss(views: Sequence[Tensor], labels: Tensor) -> Tensor:
    """From the logits (N, C) of one or two `views` of some images. Each must be right, and two must be the same.

    An image whose label (N,) is −1 only has to get the same answer.
    """
    loss = torch.stack([_cross_entropy(logits, labels) for logits in views]).mean()
    return loss + _divergence(views[0].log_softmax(1), views[-1].log_softmax(1))


def _divergence(first: Tensor, second: Tensor) -> Tensor:
    """The symmetric Kullback-Leibler divergence of log-probabilities (N, C).

    Matching the logits instead would shrink them all, at a cost in accuracy.
    """
    return ((first.exp() - second.exp()) * (first - second)).sum(1).mean()


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels.to(logits.device), ignore_index=UNLABELLED, reduction="sum") / len(labels)
