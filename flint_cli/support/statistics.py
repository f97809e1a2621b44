"""Shares and how sure they are."""

import math

import torch
from torch import Tensor

Z_95 = 1.959964


def share(hits: Tensor) -> float | None:
    """The share of `hits` (N,) that are true, or None of no images."""
    return int(hits.sum()) / len(hits) if len(hits) else None


def wilson_interval(hits: int, count: int) -> list[float]:
    """The 95% Wilson score interval of a share."""
    z = Z_95
    middle = (hits + z * z / 2) / (count + z * z)
    half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return [max(middle - half, 0.0), min(middle + half, 1.0)]


def mean_interval(values: Tensor) -> list[float]:
    """The 95% interval of the mean of `values` (N,) between −1 and 1, by the normal approximation."""
    half = Z_95 * float(values.std()) / math.sqrt(len(values)) if len(values) > 1 else 1.0
    return [float(values.mean()) - half, float(values.mean()) + half]


def sign_test(wins: int, losses: int) -> float:
    """The chance of this many wins or more from a fair coin."""
    tosses = wins + losses
    return sum(math.comb(tosses, heads) for heads in range(wins, tosses + 1)) / 2**tosses


def auc(values: Tensor, others: Tensor) -> float:
    """The chance that one of `values` (N,) is greater than one of `others` (M,). A tie counts half."""
    ordered = others.sort().values
    below = torch.searchsorted(ordered, values.contiguous()) + torch.searchsorted(
        ordered, values.contiguous(), right=True
    )
    return float(below.float().mean()) / (2 * len(others))


def presence_levels(activations: Tensor) -> Tensor:
    """For each column of `activations` (N, J), the level (J,) that best parts high from low (Otsu's method).

    It works on square roots, or a few very strong images would be all that counts as high.
    """
    if len(activations) < 2:
        return activations.sum(0)
    ordered = activations.clamp_min(0).sqrt().sort(0).values
    count = len(ordered)
    low = torch.arange(1, count)[:, None]
    excess = ordered.cumsum(0)[:-1] - low * ordered.mean(0)
    cut = (excess.square() / (low * (count - low))).argmax(0, keepdim=True)
    return ((ordered.gather(0, cut) + ordered.gather(0, cut + 1))[0] / 2).square()
