"""Where the shortcuts are in each image of a set, and the groups and sample weights that follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet

# A group of a stray image or two, which may well be mislabelled, is raised at most this many times.
MOST_RAISED = 20
HELD_OUT_SHARE = 0.15
HELD_OUT_IMAGES = 192


@dataclass(frozen=True)
class Mark:
    """Something that is `present` (N,) in some images, in their `cells` (N, h, w)."""

    present: Tensor
    cells: Tensor

    def subset(self, indices: Tensor) -> "Mark":
        return Mark(self.present[indices], self.cells[indices])


@dataclass(frozen=True)
class WholeImageFilter:
    """A tint or a blur, which `apply` gives to pixels (n, channels, H, W). Each class has it in its `shares` (C,)."""

    apply: Callable[[Tensor], Tensor]
    shares: Tensor


@dataclass(frozen=True)
class Context:
    """Each image's `surroundings` (N, h, w), the `unwanted` cells among them, and the class (N,) they speak for."""

    surroundings: Tensor
    unwanted: Tensor
    places: Tensor

    def subset(self, indices: Tensor) -> "Context":
        return Context(self.surroundings[indices], self.unwanted[indices], self.places[indices])


@dataclass(frozen=True)
class Located:
    """`context` is None if the surroundings are to stay.

    `groups` (N,) index `group_names`, and each lies within a class. `shares` (G,) say how much each should count.
    """

    images: ImageSet
    context: Context | None
    marks: list[Mark]
    filters: list[WholeImageFilter]
    groups: Tensor
    group_names: list[str]
    shares: Tensor

    def __len__(self) -> int:
        return len(self.images)

    @property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.images.samples.labels)

    def subset(self, indices: Tensor) -> "Located":
        return replace(
            self,
            images=self.images.subset(indices.numpy()),
            context=self.context and self.context.subset(indices),
            marks=[mark.subset(indices) for mark in self.marks],
            groups=self.groups[indices],
        )

    def weights(self) -> Tensor:
        """Sample weights (N,) that average 1, and give each group its share."""
        weights = self.shares[self.groups] / self.groups.bincount()[self.groups]
        return weights / weights.mean()

    def split(self, seed: int) -> tuple["Located", "Located"]:
        """The images to tune on, and some of every group that can spare any to choose the stopping point by."""
        sizes = self.groups.bincount()
        most = max(HELD_OUT_IMAGES // int(sizes.count_nonzero()), 1)
        held = self._turns(seed) < (HELD_OUT_SHARE * sizes).round().clamp_max(most)[self.groups]
        return self.subset((~held).nonzero()[:, 0]), self.subset(held.nonzero()[:, 0])

    def sample(self, most: int, seed: int) -> "Located":
        """At most so many images. The groups take turns, so a rare one is kept whole."""
        return self.subset(self._turns(seed).argsort(stable=True)[:most].sort().values)

    def _turns(self, seed: int) -> Tensor:
        """Each image's place (N,) in a shuffle of its own group."""
        shuffled = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        order = shuffled[self.groups[shuffled].argsort(stable=True)]
        sizes = self.groups.bincount()
        starts = sizes.cumsum(0) - sizes
        return order.argsort() - starts[self.groups]


def group_shares(groups: Tensor, labels: Tensor, even_classes: bool) -> Tensor:
    """How much each group (G,) counts, given each image's group and class (N,): a class's groups count alike."""
    weights = evening_weights(groups, labels)
    if even_classes:
        weights = weights * evening_weights(labels, torch.zeros_like(labels))
    return groups.bincount(weights) / weights.sum()


def evening_weights(parts: Tensor, wholes: Tensor) -> Tensor:
    """Weights (N,) that even out the `parts` (N,) within each of `wholes` (N,), whose totals stay as they are."""
    sizes = parts.bincount()[parts].double()
    whole_sizes = wholes.bincount().double()
    largest = torch.zeros_like(whole_sizes).scatter_reduce(0, wholes, sizes, "amax")
    weights = 1 / sizes.maximum(largest[wholes] / MOST_RAISED)
    return weights * (whole_sizes / wholes.bincount(weights))[wholes]
