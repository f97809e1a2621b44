"""Local and global relevance."""

import torch
from torch import Tensor


def contributions(values: Tensor, head: Tensor, classes: Tensor) -> Tensor:
    """α (N, J): each attribute's value (N, J) times its weight in `head` (J, C) for `classes` (N,)."""
    return values * head.T[classes]


def local_relevance(alpha: Tensor) -> Tensor:
    """r (N, J) in [−1, 1]: α over its largest magnitude, or all zero where every α is."""
    largest = alpha.abs().amax(1, keepdim=True)
    return alpha / torch.where(largest > 0, largest, 1)


def relevant_attributes(relevance: Tensor, threshold: float) -> list[list[int]]:
    """For each row of `relevance` (C, J), the attributes above `threshold`, most relevant first."""
    ordered = relevance.nan_to_num(-1).sort(dim=1, descending=True, stable=True)
    return [row[values > threshold].tolist() for values, row in zip(*ordered, strict=True)]
