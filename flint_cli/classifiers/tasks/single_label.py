"""An image has one class: the scores pass through a softmax."""

import torch.nn.functional as F
from torch import Tensor

from flint_cli.classifiers.tasks.task import Task
from flint_cli.classifiers.thresholds import at_thresholds


class SingleLabel(Task):
    name = "single-label"
    has_one_answer = True

    def log_chances(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)

    def chances(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def says(self, logits: Tensor) -> Tensor:
        return F.one_hot(logits.argmax(1), logits.shape[1]).bool()

    def score(self, logits: Tensor, class_index: int) -> Tensor:
        """The class's logit less the mean of the others. For two classes it is the log-odds.

        With more, log-odds go by the nearest rival, which narrows the gap and would make every shift seem larger.
        """
        own = logits[:, class_index]
        return own - (logits.sum(1) - own) / (logits.shape[1] - 1)

    def at_thresholds(self, logits: Tensor, thresholds: dict[int, float]) -> Tensor:
        return at_thresholds(logits, thresholds)

    def outcomes(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(logits, targets)
