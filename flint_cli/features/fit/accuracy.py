"""What a classifier's accuracy says about how it was set up."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from flint_cli.support.errors import InputError, listing

# Two classes are called swapped only if exchanging them mends at least this many images.
FEWEST_MENDED = 4


def accuracy_warnings(predicted: Tensor, labels: Tensor, classes: list[str], strict: bool = False) -> list[str]:
    """Signs, in f's classes against the labels (both (N,)), of wrong preprocessing or class order.

    If `strict`, it stops where another order would make f a good classifier.
    """
    confusion = _confusion(predicted, labels, len(classes))
    order, mended = best_order(predicted, labels, len(classes))
    doubt = _misordered(confusion, order, mended, classes)
    commonest = int(confusion.sum(0).max()) / len(labels)
    if doubt and strict and mended > (1 + commonest) / 2:
        raise InputError(f"{doubt}\nIf the order is right, prove it with --expect or pass --set data.search=false.")
    warning = doubt or _near_chance(confusion)
    return [warning] if warning else []


def best_order(predicted: Tensor, labels: Tensor, classes: int) -> tuple[list[int], float]:
    """The label that suits each output best, for `predicted` and `labels` (N,), and the accuracy in that order."""
    confusion = _confusion(predicted, labels, classes)
    # The half breaks ties in favour of the present order, so that classes with no images stay where they are.
    outputs, order = linear_sum_assignment((confusion + 0.5 * torch.eye(classes)).numpy(), maximize=True)
    return order.tolist(), int(confusion[outputs, order].sum()) / len(labels)


def _confusion(predicted: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Counts (C, C) of images by output, then label."""
    return (predicted * classes + labels).bincount(minlength=classes * classes).view(classes, classes)


def _misordered(confusion: Tensor, order: list[int], mended: float, classes: list[str]) -> str | None:
    images = int(confusion.sum())
    accuracy = int(confusion.trace()) / images
    commonest = int(confusion.sum(0).max()) / images
    pairs = [(a, b) for a, b in enumerate(order) if a < b and order[b] == a and _are_swapped(confusion, a, b)]
    swaps = "; ".join(f"{classes[a]} and {classes[b]}" for a, b in pairs[:5])
    if mended > accuracy + 0.1 and mended > commonest + 0.1:
        cause = f" ({swaps} look swapped)" if pairs else ""
        names = listing((classes[i] for i in order), 30).replace(", ", ",")
        return (
            f"The classes look out of order{cause}: accuracy would be {mended:.0%}, not {accuracy:.0%}, "
            f"with --classes {names}"
        )
    if pairs:
        return f"The classes {swaps} look swapped: the predictor calls each by the other's name. Check --classes."
    return None


def _are_swapped(confusion: Tensor, a: int, b: int) -> bool:
    """Whether most images of each class get the other's output. A model that merges two classes is no swap."""
    crossed = confusion[[b, a], [a, b]]
    totals = confusion[:, [a, b]].sum(0)
    return bool((2 * crossed > totals).all() and crossed.sum() >= FEWEST_MENDED)


def _near_chance(confusion: Tensor) -> str | None:
    # Averaged over classes, so that always answering a dominant class still counts as chance.
    totals = confusion.sum(0)
    recall = float((confusion.diagonal() / totals)[totals > 0].mean())
    if recall >= 1 / len(confusion) + 0.1:
        return None
    accuracy = int(confusion.trace()) / int(totals.sum())
    return (
        f"The predictor's accuracy, {accuracy:.0%}, is near chance. Check --weights, and give "
        "the preprocessing that it was trained with as --transform FILE.py:NAME."
    )
