"""Each class's measures that need its score on every image."""

from dataclasses import dataclass

import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

from flint_cli.classifiers.tasks import Task
from flint_cli.data.samples import sample_indices

# Enough for 50,000 images of 1,000 classes.
MOST_SCORES = 50_000_000


@dataclass(frozen=True)
class Ranked:
    """A measure is None without the images that it needs. `correlation` is that of g's score with f's."""

    auc: float | None
    average_precision: float | None
    correlation: float | None


class ScoreCollector:
    """Keeps the scores of the images with these `targets` (N,) or (N, C), or of a sample that fits in memory."""

    def __init__(self, targets: Tensor, classes: int, task: Task):
        self.wanted = torch.zeros(len(targets), dtype=torch.bool)
        self.wanted[sample_indices(len(targets), MOST_SCORES // classes, 0)] = True
        self.targets = targets
        self.task = task
        self.indices: list[Tensor] = []
        self.scores: list[Tensor] = []
        self.moments = torch.zeros(6, classes, dtype=torch.double)

    def add(self, indices: Tensor, logits: Tensor, echoes: Tensor) -> None:
        """f's `logits` and g's `echoes`, both (n, C), of the images at `indices` (n,)."""
        is_wanted = self.wanted[indices]
        self.indices.append(indices[is_wanted])
        # In single precision, the probabilities of a confident model all round to 1 and tie.
        self.scores.append(self.task.log_chances(logits[is_wanted].double()).float().nan_to_num())
        f, g = (self._centred(scores.double()) for scores in (logits, echoes))
        self.moments += torch.stack([torch.ones_like(f), f, g, f * f, g * g, f * g]).sum(1)

    def per_class(self) -> list[Ranked]:
        targets = self.targets[torch.cat(self.indices)]
        _, f, g, ff, gg, fg = self.moments / self.moments[0]
        correlations = (fg - f * g) / ((ff - f * f) * (gg - g * g)).sqrt()
        found = []
        for c, scores in enumerate(torch.cat(self.scores).T):
            truth = targets[:, c] if targets.ndim == 2 else (targets == c).long().where(targets >= 0, -1)
            pair = (truth[truth >= 0].numpy(), scores[truth >= 0].numpy())
            found.append(
                Ranked(
                    auc=float(roc_auc_score(*pair)) if pair[0].any() and not pair[0].all() else None,
                    average_precision=float(average_precision_score(*pair)) if pair[0].any() else None,
                    correlation=float(correlations[c]) if correlations[c].isfinite() else None,
                )
            )
        return found

    def _centred(self, logits: Tensor) -> Tensor:
        """A softmax ignores what all logits share."""
        return logits - logits.mean(1, keepdim=True) if self.task.has_one_answer else logits
