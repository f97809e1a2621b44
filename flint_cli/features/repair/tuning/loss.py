"""What a repair minimises."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.samples import UNLABELLED

CONSISTENCY = 1.0


def repair_loss(views: Sequence[Tensor], labels: Tensor) -> Tensor:
    """From the logits (N, C) of one or two `views` of some images. Each must be right, and two must be the same.

    An image whose label (N,) is −1 only has to get the same answer.
    """
    loss = torch.stack([_cross_entropy(logits, labels) for logits in views]).mean()
    change = views[0] - views[-1]
    change = change - change.mean(1, keepdim=True)
    return loss + CONSISTENCY * change.square().sum(1).mean() / (change.shape[1] - 1) ** 0.5


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels.to(logits.device), ignore_index=UNLABELLED, reduction="sum") / len(labels)
