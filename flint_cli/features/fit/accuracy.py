"""What a classifier's scores on labelled images say about how it was read.

`targets` are labels (N,), or a 1, 0 or −1 (unknown) for each class (N, C). Scores are judged by the AUC, so that a
model that only leans towards some class is neither out of order nor at chance.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from flint_cli.support.errors import InputError, listing

# The chance of calling a right order wrong.
ORDER_P = 0.01
MOST_SCORES = 10_000_000
OVERRULE = "prove it with --expect FILE, or pass --set data.search=false"


def mean_auc(scores: Tensor, targets: Tensor) -> tuple[float, float]:
    """Of `scores` (N, C), over the classes that some images have and some lack; and its standard error at chance."""
    _, aucs, errors = _aucs(scores, targets)
    if not len(errors):
        return 0.5, np.inf
    # Of classes that exclude each other, the last tells nothing new.
    return float(aucs.diagonal().mean()), float(np.sqrt((errors**2).mean() / max(len(errors) - 1, 1)))


def better_order(scores: Tensor, targets: Tensor) -> list[int] | None:
    """The class of each output of `scores` (N, C), if another order than the present one is clearly better."""
    measured, aucs, errors = _aucs(scores, targets)
    handicap = stats.norm.isf(ORDER_P / max(len(errors), 1)) * errors
    _, matches = linear_sum_assignment(aucs + np.diag(handicap), maximize=True)
    order = np.arange(scores.shape[1])
    order[measured] = measured[matches]
    return None if (measured[matches] == measured).all() else order.tolist()


def order_error(order: list[int], classes: list[str]) -> InputError:
    return InputError(f"{_order_doubt(order, classes)}\nIf the order is right, {OVERRULE}.")


def _order_doubt(order: list[int], classes: list[str]) -> str:
    swaps = [f"{classes[a]} and {classes[b]}" for a, b in enumerate(order) if a < b and order[b] == a]
    cause = f" ({'; '.join(swaps[:5])} look swapped)" if swaps else ""
    names = listing((classes[c] for c in order), 30).replace(", ", ",")
    return f"The classes look out of order{cause}. The outputs fit the labels clearly better with --classes {names}"


def accuracy_warnings(predicted: Tensor, labels: Tensor, classes: list[str], strict: bool = False) -> list[str]:
    """Signs, in f's classes against the labels (both (N,)), of wrong preprocessing or class order.

    If `strict`, it stops where another order is clearly better.
    """
    rows = torch.linspace(0, len(labels) - 1, min(len(labels), MOST_SCORES // len(classes))).long()
    answers = F.one_hot(predicted[rows], len(classes))
    if order := better_order(answers, labels[rows]):
        if strict:
            raise order_error(order, classes)
        return [_order_doubt(order, classes)]
    # Averaged over classes, so that always answering a dominant class still counts as chance.
    if mean_recall(predicted == labels, labels) >= 1 / len(classes) + 0.1:
        return []
    return [
        f"The predictor's accuracy, {(predicted == labels).float().mean():.0%}, is near chance. Check --weights, and "
        "give the preprocessing that it was trained with as --transform FILE.py:NAME."
    ]


def p_better(new: Tensor, old: Tensor) -> float:
    """Of the sign test, that `new` (N,) is no higher than `old` (N,). For right and wrong, this is McNemar's."""
    return float(stats.binom.sf(int((new > old).sum()) - 1, int((new != old).sum()), 0.5))


def mean_recall(right: Tensor, labels: Tensor) -> float:
    return float((labels.bincount(right.double()) / labels.bincount()).nanmean())


def _aucs(scores: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The K classes that can be measured, the AUC (K, K) of each one's output for each, and its error (K,)."""
    ticks = (targets if targets.ndim == 2 else F.one_hot(targets, scores.shape[1])).numpy()
    measured = np.flatnonzero((ticks == 1).any(0) & (ticks == 0).any(0))
    has, lacks = (ticks[:, measured] == value for value in (1, 0))
    ranks = stats.rankdata(scores[:, measured].nan_to_num().numpy(), axis=0) / len(scores)
    aucs = 0.5 + ranks.T @ (has / has.sum(0) - lacks / lacks.sum(0))
    return measured, aucs, np.sqrt((1 / has.sum(0) + 1 / lacks.sum(0)) / 12)
