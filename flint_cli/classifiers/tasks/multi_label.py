"""An image has any number of classes: each score passes through a sigmoid of its own."""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.classifiers.tasks.task import Task


class MultiLabel(Task):
    name = "multi-label"
    has_one_answer = False

    def log_chances(self, logits: Tensor) -> Tensor:
        return F.logsigmoid(logits)

    def chances(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def says(self, logits: Tensor) -> Tensor:
        return logits > 0

    def score(self, logits: Tensor, class_index: int) -> Tensor:
        return logits[:, class_index]

    def at_thresholds(self, logits: Tensor, thresholds: dict[int, float]) -> Tensor:
        return logits - logits.new_tensor([thresholds.get(c, 0.5) for c in range(logits.shape[1])]).logit()

    def outcomes(self, logits: Tensor) -> Tensor:
        return F.logsigmoid(torch.stack([-logits, logits], 2))

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(logits, (targets > 0).to(logits), reduction="none")
        return (losses * (targets >= 0)).sum(1).mean()
