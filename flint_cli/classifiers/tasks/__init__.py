"""A model gives each image a score for each class. A task says how scores become answers.

A detector's and a segmenter's scores are pooled from what they find. Each has a module here with `claims`, `layouts`,
`pooled` and `find`.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.classifiers.tasks import detection, segmentation
from flint_cli.classifiers.tasks.locating import Found as Found

LOCATING = {"detection": detection, "segmentation": segmentation}


@dataclass(frozen=True)
class Task:
    """With one answer, the logits (N, C) pass through a softmax. Otherwise each has a sigmoid of its own."""

    name: str

    @property
    def has_one_answer(self) -> bool:
        return self.name == "single-label"

    @property
    def locates(self) -> bool:
        return self.name in LOCATING

    def chances(self, logits: Tensor) -> Tensor:
        """Each class's probability (N, C)."""
        return logits.softmax(1) if self.has_one_answer else logits.sigmoid()

    def log_chances(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1) if self.has_one_answer else F.logsigmoid(logits)

    def outcomes(self, logits: Tensor) -> Tensor:
        """The log-probabilities (N, ..., K) of outcomes that exclude each other, along the last axis."""
        return self.log_chances(logits if self.has_one_answer else torch.stack([-logits, logits], 2))

    def says(self, logits: Tensor) -> Tensor:
        """Which classes (N, C) are the answer."""
        return F.one_hot(logits.argmax(1), logits.shape[1]).bool() if self.has_one_answer else logits > 0

    def foremost(self, logits: Tensor) -> Tensor:
        """The likeliest class (N,) that is an answer, or C where none is."""
        return logits.argmax(1).where(self.says(logits).any(1), logits.shape[1])

    def score(self, logits: Tensor, class_index: int) -> Tensor:
        """How strongly each image (N,) is taken for one class, on the scale of log-odds.

        Under a softmax it is the lead over the mean of the others. True log-odds go by the nearest rival, which narrows
        the gap and would make every shift seem larger.
        """
        own = logits[:, class_index]
        return own - (logits.sum(1) - own) / (logits.shape[1] - 1) if self.has_one_answer else own

    def at_thresholds(self, logits: Tensor, thresholds: dict[int, float]) -> Tensor:
        """Logits moved so that `says` follows the user's thresholds.

        Under a softmax, the class that is furthest over its threshold in log-odds leads. If none is over, the
        likeliest class without a threshold does.
        """
        classes = range(logits.shape[1])
        if not self.has_one_answer:
            return logits - logits.new_tensor([thresholds.get(c, 0.5) for c in classes]).logit()
        margins = {c: _log_odds(logits, c) - math.log(limit / (1 - limit)) for c, limit in sorted(thresholds.items())}
        free = [c for c in classes if c not in thresholds]
        if not free:
            return F.logsigmoid(torch.stack(list(margins.values()), 1))
        moved = logits.clone()
        moved[:, list(margins)] = logits[:, free].amax(1, keepdim=True) + torch.stack(list(margins.values()), 1)
        return moved

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """What a classifier is trained on, for labels (N,) or a 1, 0 or −1 for each class (N, C)."""
        if self.has_one_answer:
            return F.cross_entropy(logits, targets)
        losses = F.binary_cross_entropy_with_logits(logits, (targets > 0).to(logits), reduction="none")
        return (losses * (targets >= 0)).sum(1).mean()


TASKS = {name: Task(name) for name in ("single-label", "multi-label", *LOCATING)}
SINGLE_LABEL = TASKS["single-label"]


def _log_odds(logits: Tensor, c: int) -> Tensor:
    """Of class `c` against all the others (N,)."""
    others = torch.cat([logits[:, :c], logits[:, c + 1 :]], 1)
    return logits[:, c] - others.logsumexp(1)
