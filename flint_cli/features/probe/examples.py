"""Finding what a few example images have in common, in the classifier's own features."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Detector:
    centre: Tensor


def find_by_examples(): ...
