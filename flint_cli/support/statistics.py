"""Shares and how sure they are."""

import math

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
