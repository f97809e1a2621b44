"""Batches in which the shortcuts say nothing about the class, and the classifier's answers on them."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.repair.tuning.cut import Cut
from flint_cli.features.repair.tuning.located import Context, Located, Mark, WholeImageFilter, evening_weights
from flint_cli.features.repair.tuning.swaps import fill_places, pixel_masks, swap_pixels, widened

# A filter cannot be taken off, so other classes get it as often as the one that has it most, within these bounds.
FILTER_SHARES = (0.5, 0.9)


class Swapper:
    """It edits the images of `located` with parts of those of `source`, which is `located` unless that is held out.

    Every edit is to pixels. Swapping a hidden layer's cells would be quicker, but the subject's cells have seen the
    surroundings too, and go on telling the class.
    """

    def __init__(self, cut: Cut, located: Located, source: Located):
        self.cut = cut
        self.located = located
        self.source = source
        self.labels = located.labels
        self.weights = located.weights()

    def draw(self, count: int, random: torch.Generator) -> Tensor:
        return torch.multinomial(self.weights, count, replacement=True, generator=random)

    def logits(self, indices: Tensor, random: torch.Generator) -> Tensor:
        """Logits (N, C) for the images `indices` (N,), edited."""
        return self.cut.logits(self.pixels(indices, random))

    def pixels(self, indices: Tensor, random: torch.Generator) -> Tensor:
        """The images `indices` (N,) as (N, channels, H, W), edited."""
        pixels = self.located.images.pixels(indices)
        if self.located.context:
            pixels = self._move(pixels, self.located.context.unwanted[indices], random)
        for own, given in zip(self.located.marks, self.source.marks, strict=True):
            pixels = self._toss_mark(pixels, own.subset(indices), given, random)
        for image_filter in self.located.filters:
            pixels = _spread_filter(pixels, self.labels[indices], image_filter, random)
        return pixels

    @torch.no_grad()
    def trials(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Indices (n,) and logits (n, C) of every image as it is, and then edited, the same way each time."""
        random = torch.Generator().manual_seed(0)
        chunks = self.located.images.chunks()
        for indices in chunks:
            yield indices, self.cut.logits(self.located.images.pixels(indices))
        for indices in chunks:
            yield indices, self.logits(indices, random)

    def group_loss(self, indices: Tensor, logits: Tensor) -> float:
        """The cross-entropy of `logits` (n, C) for the images `indices` (n,), with each group at its share."""
        losses = F.cross_entropy(logits.cpu().double(), self.labels[indices], reduction="none")
        return float((losses * self.weights[indices]).mean())

    def _move(self, pixels: Tensor, unwanted: Tensor, random: torch.Generator) -> Tensor:
        """Give `pixels` (N, channels, H, W) another image's surroundings in their `unwanted` cells (N, h, w).

        A subject's cells hold a rim of its old surroundings, so half of the images lose that too. The other half
        keep the subject's outline.
        """
        given = self.source.context
        assert given
        donors = _draw(_donor_weights(given), len(pixels), random)
        places = fill_places(given.surroundings[donors], random)
        is_trimmed = torch.rand(len(pixels), 1, 1, generator=random) < 0.5
        masks = torch.where(is_trimmed, widened(unwanted), unwanted)
        return swap_pixels(pixels, masks, self.source.images.pixels(donors), places)

    def _toss_mark(self, pixels: Tensor, own: Mark, given: Mark, random: torch.Generator) -> Tensor:
        """Give the mark to half of `pixels` (N, channels, H, W), whatever their class, and cover it in the rest.

        Every image gets a patch, with the mark or without, so that a patch's edges say nothing either.
        """
        count = len(pixels)
        marked = _draw(given.present, count, random)
        unmarked = _draw(~given.present, count, random)
        size = pixels.shape[2:]
        carried = given.cells[marked]
        covered = torch.where(own.present.view(-1, 1, 1), own.cells, carried)
        pixels = torch.where(pixel_masks(covered, size).to(pixels.device), self.source.images.pixels(unmarked), pixels)
        carried[torch.rand(count, generator=random) < 0.5] = False
        return torch.where(pixel_masks(carried, size).to(pixels.device), self.source.images.pixels(marked), pixels)


def _spread_filter(pixels: Tensor, labels: Tensor, image_filter: WholeImageFilter, random: torch.Generator) -> Tensor:
    """Apply the filter to enough of `pixels` (N, channels, H, W) that all `labels` (N,) have the same share of it."""
    shares = image_filter.shares
    chances = (shares.max().clamp(*FILTER_SHARES) - shares) / (1 - shares).clamp_min(1e-6)
    chosen = torch.rand(len(pixels), generator=random) < chances[labels]
    return torch.where(chosen.view(-1, 1, 1, 1).to(pixels.device), image_filter.apply(pixels), pixels)


def _draw(weights: Tensor, count: int, random: torch.Generator) -> Tensor:
    """`count` indices by their `weights` (N,), or any if all are 0."""
    return torch.multinomial(weights.double() + 1e-12, count, replacement=True, generator=random)


def _donor_weights(context: Context) -> Tensor:
    """Weights (N,) that show each class's surroundings about equally often, and favour images with much of them."""
    return context.surroundings.double().mean((1, 2)) * evening_weights(context.places, context.places * 0)
