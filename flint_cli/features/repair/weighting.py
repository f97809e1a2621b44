"""Sample weights that decorrelate the class from what goes with it, and samples that keep those weights."""

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

# A stray image or two, which may well be mislabelled, counts at most this many times as much as its class's median.
MOST_RAISED = 20


def evening_weights(parts: Tensor, wholes: Tensor) -> Tensor:
    """Weights (N,) that even out the `parts` (N,) within each of `wholes` (N,), whose totals stay as they are."""
    return _bounded(1 / parts.bincount()[parts].double(), wholes)


def balancing_weights(has: Tensor, labels: Tensor) -> Tensor:
    """Weights (N,) under which every class has each thing (N, K) equally often, and keeps its total.

    These are overlap weights (Li, Morgan and Zaslavsky 2018): an image counts as far as those things fail to tell its
    class. Unlike groups, they need no image of each combination.
    """
    own = labels.unique(return_inverse=True)[1]
    inverse = 1 / _class_chances(has, own).clamp_min(1e-6)
    return _bounded(inverse[torch.arange(len(own)), own] / inverse.sum(1), labels)


def class_offsets(has: Tensor, labels: Tensor) -> Tensor:
    """The logits (N, classes present) that the things (N, K) alone would give, for logit adjustment.

    Weights alone do little once the rare images are learnt by heart. With these added, they must be right by a margin.
    """
    chances = _class_chances(has, labels)
    return (chances / chances.amax(1, keepdim=True)).clamp_min(1 / MOST_RAISED).log().float()


def weighted_sample(weights: Tensor, most: int, seed: int) -> tuple[Tensor, Tensor]:
    """At most so many rows (n,), and weights (n,) with which they stand for all (Duffield et al. 2007)."""
    if len(weights) <= most:
        return torch.arange(len(weights)), weights
    priorities = weights / torch.rand(len(weights), generator=torch.Generator().manual_seed(seed)).clamp_min(1e-9)
    top = priorities.topk(most + 1)
    rows = top.indices[:most].sort().values
    return rows, weights[rows].clamp_min(top.values[most])


def _class_chances(has: Tensor, labels: Tensor) -> Tensor:
    if len(labels.unique()) < 2:
        return torch.ones(len(labels), 1, dtype=torch.double)
    model = LogisticRegression(C=10, class_weight="balanced").fit(has.double().numpy(), labels.numpy())
    return torch.from_numpy(model.predict_proba(has.double().numpy()))


def _bounded(weights: Tensor, wholes: Tensor) -> Tensor:
    sizes = wholes.bincount().double()
    medians = torch.zeros_like(sizes)
    for whole in wholes.unique():
        medians[whole] = weights[wholes == whole].median()
    weights = weights.minimum(MOST_RAISED * medians[wholes])
    return weights * (sizes / wholes.bincount(weights))[wholes]
