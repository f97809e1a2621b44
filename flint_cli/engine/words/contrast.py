"""Choosing a phrase for an attribute on half of the images, and checking it on the other half."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.engine.words.regions import Regions

# An attribute is absent from a region where its map is below this share of what it is in its own regions.
ABSENT_BELOW = 0.15
# The rest of the weight goes to the attribute's own classes. Else a tint on one class gets that class's subject.
OTHER_CLASSES = 0.2
# A phrase's similarity to other regions counts this much against it. At 1, rare words win that fit neither.
CONTRAST = 0.7
FEWEST_IMAGES = 3


@dataclass(frozen=True)
class Evidence:
    """What one attribute's regions hold, and what the others hold.

    `inside` and `outside` (D,) are mean embeddings from the half of the images that chooses. `vectors` (R, D) are the
    regions of the half that checks, weighted by `firing` and `silent` (R,).
    """

    inside: Tensor
    outside: Tensor
    vectors: Tensor
    firing: Tensor
    silent: Tensor

    @property
    def lead(self) -> Tensor:
        return self.inside - self.outside

    def ranked(self, phrases: Tensor) -> Tensor:
        """The order (P,) of `phrases` (P, D), best first."""
        return (phrases @ (self.inside - CONTRAST * self.outside)).argsort(descending=True, stable=True)

    def check(self, phrase: Tensor) -> float:
        """The chance that `phrase` (D,) fits a region where the attribute fires better than one where it does not."""
        return weighted_auc(self.vectors @ phrase, self.firing, self.silent)


def gather_evidence(regions: Regions, attribute: int) -> Evidence | None:
    """None if either half has too few images where the attribute fires, or too few where it does not."""
    presence = regions.presence[:, regions.attributes.index(attribute)]
    is_own = regions.owner == attribute
    firing = torch.where(is_own, regions.strength.square(), 0)
    is_absent = presence < ABSENT_BELOW * _mean(presence, firing)
    silent = torch.where(is_absent & ~is_own, regions.strength.square(), 0)
    chooses = regions.image % 2 == 0
    for weights in (firing, silent):
        if any(_effective_images(regions.image[half], weights[half]) < FEWEST_IMAGES for half in (chooses, ~chooses)):
            return None
    silent = _like_classes(silent, firing, regions.group)
    inside = _mean(regions.vectors[chooses], firing[chooses])
    outside = _mean(regions.vectors[chooses], silent[chooses])
    counts = ~chooses & (firing + silent > 0)
    return Evidence(inside, outside, regions.vectors[counts], firing[counts], silent[counts])


def weighted_auc(scores: Tensor, positive: Tensor, negative: Tensor) -> float:
    """The area under the ROC curve of `scores` (R,), with each one's weights (R,) as a positive and a negative."""
    _, ranks = scores.unique(return_inverse=True)
    positive = ranks.bincount(positive)
    negative = ranks.bincount(negative)
    beaten = negative.cumsum(0) - negative / 2
    return float(positive @ beaten / (positive.sum() * negative.sum()))


def _like_classes(silent: Tensor, firing: Tensor, group: Tensor) -> Tensor:
    """`silent` (R,), shifted to the classes that `firing` (R,) lies in."""
    wanted = group.bincount(firing) / firing.sum()
    found = group.bincount(silent) / silent.sum()
    # The floor keeps a class's one or two silent regions from standing for all.
    matched = silent * (wanted / found.clamp_min(0.02))[group]
    return matched.lerp(silent, OTHER_CLASSES)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return weights @ values / weights.sum().clamp_min(1e-30)


def _effective_images(image: Tensor, weights: Tensor) -> float:
    """How many images of equal weight would say as much as these regions (R,) do."""
    totals = image.bincount(weights)
    return float(totals.sum().square() / totals.square().sum().clamp_min(1e-30))
