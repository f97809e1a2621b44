"""One streaming pass finds global relevance and the maximum activating samples. The run keeps a few of those."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.relevance import contributions, local_relevance
from flint_cli.run.predictions import Predictions

# An attribute whose largest value is below this share of the largest attribute's never fires.
DEAD_BELOW = 1e-3
# An attribute is a counterweight if, in the class that it votes for, it has under this share of its mean elsewhere.
COUNTERWEIGHT_BELOW = 0.67
PER_ATTRIBUTE = 3


@dataclass(frozen=True)
class Scan:
    """What the attributes do over a set of images.

    `relevance` (C, J) is r_{j,c}, and NaN for a class that g never predicts; `samples` (C,) counts g's
    predictions. `top_values` and `top_images` (C, J, l) are the MAS, strongest first, padded with −1.
    `means` (C, J) is each attribute's mean in each class, and `head` (J, C) the weights; format 1 has neither.
    """

    relevance: Tensor
    samples: Tensor
    top_values: Tensor
    top_images: Tensor
    means: Tensor | None = None
    head: Tensor | None = None

    @cached_property
    def peaks(self) -> Tensor:
        """Each attribute's largest value (J,)."""
        return self.top_values[:, :, 0].amax(0).clamp_min(0)

    @cached_property
    def dead(self) -> Tensor:
        """Which attributes (J,) never fire."""
        return self.peaks <= DEAD_BELOW * self.peaks.max()

    def counterweights(self, threshold: float) -> list[int]:
        """The attributes that push against a class where they fire most, with a relevance over `threshold` there."""
        if self.means is None or self.head is None:
            return []
        means = self.means.nan_to_num(0)
        most, home = means.max(0)
        weight, voted = self.head.max(1)
        attributes = torch.arange(len(voted))
        push = most * (weight - self.head[attributes, home])
        strongest = (means * self.head.T).abs().amax(1)[home]
        # A class with no images says nothing about where the attribute fires.
        is_foreign = self.means[voted, attributes] < COUNTERWEIGHT_BELOW * most
        # Among many classes, a shared attribute votes for one of those that have it, not against the rest.
        is_foreign &= self.means[voted, attributes] < self.means.nanmean(0)
        return (is_foreign & (push > threshold * strongest)).nonzero()[:, 0].tolist()

    def typical(self, class_index: int) -> Tensor:
        """Each attribute's level (J,) in a class: its mean, or without means that of the class's strongest images."""
        if self.means is None:
            return self.top_values[class_index, :, -1].clamp_min(0)
        return self.means[class_index].nan_to_num(0)

    def value(self, class_index: int, attribute: int) -> float | None:
        """r_{j,c}, or None for a class that is never predicted."""
        return float(self.relevance[class_index, attribute]) if self.samples[class_index] else None

    def mas(self, class_index: int, attribute: int, top: int) -> list[int]:
        """MAS(c, j, l) as image indices. Images on which the attribute is silent show nothing of it."""
        firing = self.top_values[class_index, attribute, :top] > DEAD_BELOW * self.peaks.max()
        return self.top_images[class_index, attribute, :top][firing].tolist()


def scan(parts: Iterable[Predictions], head: Tensor, top: int) -> Scan:
    """`head` is (J, C). An image's class for the MAS is its label or, with none, f's prediction."""
    count, classes = head.shape
    head = head.detach().cpu()
    sums = torch.zeros(classes, count, dtype=torch.float64)
    samples = torch.zeros(classes, dtype=torch.int64)
    totals = torch.zeros(classes, count, dtype=torch.float64)
    sizes = torch.zeros(classes, dtype=torch.int64)
    top_values = torch.full((classes, count, top), -1.0)
    top_images = torch.full((classes, count, top), -1, dtype=torch.int32)
    for part in parts:
        indices = part.indices
        values = part.activations
        rows, chosen = part.interpretations(classes).nonzero().T
        sums.index_add_(0, chosen, local_relevance(contributions(values[rows], head, chosen)).double())
        samples += chosen.bincount(minlength=classes)
        rows, groups = part.members(classes).nonzero().T
        totals.index_add_(0, groups, values[rows].double())
        sizes += groups.bincount(minlength=classes)
        for group in groups.unique().tolist():
            members = rows[groups == group]
            pool = torch.cat([top_values[group], values[members].T], 1)
            images = torch.cat([top_images[group], indices[members].int().expand(count, -1)], 1)
            # Stable, so that ties go to the earlier image whatever the batch size.
            order = pool.argsort(dim=1, descending=True, stable=True)[:, :top]
            top_values[group] = pool.gather(1, order)
            top_images[group] = images.gather(1, order)
    relevance = (sums / samples[:, None]).float()
    return Scan(relevance, samples, top_values, top_images, (totals / sizes[:, None]).float(), head)


@dataclass(frozen=True)
class Examples:
    """uint8 `pixels` (J, 3, h, w, C), fp16 `maps` (J, 3, h', w') and `counts` (J,) of the slots in use.

    Without maps, `maps` has an empty grid.
    """

    pixels: Tensor
    maps: Tensor
    counts: Tensor

    def of(self, attribute: int) -> list[tuple[Tensor, Tensor | None]]:
        """Pixels (C, h, w) and map of each of one attribute's examples."""
        pixels = to_float(self.pixels[attribute, : int(self.counts[attribute])])
        maps = self.maps[attribute].float()
        return [(image, maps[i] if maps.numel() else None) for i, image in enumerate(pixels)]


@torch.no_grad()
def collect_examples(model: Flint, images: ImageSet, scan: Scan) -> Examples:
    count = len(scan.peaks)
    values, chosen = _strongest(scan)
    firing = values > DEAD_BELOW * scan.peaks.max()
    # Gates paste these into other images, where a small mark must still be sharp.
    longest = 256 if count <= 64 else 128 if count <= 150 else 64
    scale = min(longest / max(images.preprocessing.size), 1)
    size = [max(round(side * scale), 1) for side in images.preprocessing.size]
    pixels = torch.zeros(count, PER_ATTRIBUTE, *size, images.preprocessing.channels, dtype=torch.uint8)
    grid = model.attributes.grid if model.has_maps else (0, 0)
    maps = torch.zeros(count, PER_ATTRIBUTE, *grid, dtype=torch.float16)
    slots = firing.nonzero()

    def take(indices: Tensor, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        small = (F.interpolate(batch, size, mode="bilinear", antialias=True).cpu() * 255).round().byte()
        found = model.attributes_of(batch).maps
        rows = torch.arange(len(batch))
        own = torch.empty(len(batch), 0, 0) if found is None else found.cpu()[rows, :, :, slots[indices, 0]]
        return slots[indices], small.permute(0, 2, 3, 1), own.half()

    for taken, thumbnails, cells in images.subset(chosen[firing].long().numpy()).mapped(take, "Collecting examples"):
        attributes, ranks = taken.T
        pixels[attributes, ranks] = thumbnails
        maps[attributes, ranks] = cells
    return Examples(pixels, maps, firing.sum(1))


def _strongest(scan: Scan) -> tuple[Tensor, Tensor]:
    """Each attribute's highest values and their images, both (J, 3). An image with several classes counts once."""
    images, order = scan.top_images.transpose(0, 1).flatten(1).sort(dim=1, stable=True)
    values = scan.top_values.transpose(0, 1).flatten(1).gather(1, order)
    values[:, 1:].masked_fill_(images.diff(dim=1) == 0, -torch.inf)
    values, places = values.topk(PER_ATTRIBUTE, 1)
    return values, images.gather(1, places)
