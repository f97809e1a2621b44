"""How well the classifier ranks each class's images above the others, wherever its threshold lies."""

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices

# Enough for 50,000 images of 1,000 classes.
MOST_SCORES = 50_000_000


class AucCollector:
    """Keeps the scores of the images that have `labels` (N,), or of a seeded sample of those that fits in memory."""

    def __init__(self, labels: Tensor, classes: int):
        labelled = (labels >= 0).nonzero()[:, 0]
        self.wanted = torch.zeros(len(labels), dtype=torch.bool)
        self.wanted[labelled[sample_indices(len(labelled), MOST_SCORES // classes, 0)]] = True
        self.labels = labels
        self.indices: list[Tensor] = []
        self.scores: list[Tensor] = []

    def add(self, indices: Tensor, logits: Tensor) -> None:
        """The `logits` (n, C) of the images at `indices` (n,)."""
        is_wanted = self.wanted[indices]
        self.indices.append(indices[is_wanted])
        # In single precision, the probabilities of a confident model all round to 1 and tie.
        self.scores.append(logits[is_wanted].double().log_softmax(1).float().nan_to_num())

    def per_class(self) -> list[float | None]:
        """Each class's area under the ROC curve against the rest. None without images of both."""
        from sklearn.metrics import roc_auc_score

        labels = self.labels[torch.cat(self.indices)]
        areas = []
        for c, scores in enumerate(torch.cat(self.scores).T):
            is_member = labels == c
            has_both = is_member.any() and not is_member.all()
            areas.append(float(roc_auc_score(is_member.numpy(), scores.numpy())) if has_both else None)
        return areas
