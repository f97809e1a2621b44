"""Each epoch's batches, fixed by the seed and the epoch alone."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from flint_cli.config.recipe import Recipe
from flint_cli.data.augment import balanced_draws, flip_and_shift
from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.features.fit.objective import Batch
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.support.distributed import rank, world_size
from flint_cli.support.errors import InputError


def epoch_seed(seed: int, epoch: int) -> int:
    return (seed * 1_000_003 + epoch) % 2**32


class Feed:
    """Batches of `images`, or of f's outputs on them where `cache` holds those."""

    def __init__(self, images: ImageSet, recipe: Recipe, cache: TapCache | None = None):
        self.images = images
        self.recipe = recipe
        self.cache = cache
        self.labels = cache.labels if cache else images.targets
        settings = recipe.train
        # Every batch is full and splits evenly among processes; the remainder differs each epoch.
        self.batch_size = min(settings.batch_size, len(images)) // world_size() * world_size()
        if self.batch_size < 2 * world_size():
            raise InputError(
                f"Training needs batches of at least {2 * world_size()} images, but has {len(images)} "
                f"training images and train.batch_size {settings.batch_size}."
            )
        self.steps = max(len(self.labels) // self.batch_size, math.ceil(settings.min_steps / settings.epochs))

    def epoch(self, number: int) -> Iterator[Batch]:
        """This process's share of each batch."""
        data = self.recipe.data
        device = self.images.device
        random = torch.Generator().manual_seed(epoch_seed(self.recipe.seed, number))
        shape = (self.steps, self.batch_size)
        reach = 0 if self.cache else data.shift
        order, flips, shifts, chances = (
            draws[:, rank() :: world_size()].contiguous()
            for draws in (
                self._order(random).view(shape),
                torch.rand(shape, generator=random) < (0.5 if data.flip else 0),
                torch.randint(-reach, reach + 1, (*shape, 2), generator=random),
                torch.rand(shape, generator=random),
            )
        )
        labels = self.labels[order]
        share = self.recipe.train.blend
        # An image whose chance falls below the share gets between none and half of its partner.
        blends = ((share - chances).clamp_min(0) / (2 * share)).to(device) if self.cache and share else None
        # One transfer an epoch, so that no step waits for the device.
        flips = flips.to(device)
        if self.cache and self.cache.keeps_taps:
            order = order.to(device)
            for step in range(self.steps):
                yield self.cache.batch(order[step], flips[step], labels[step], None if blends is None else blends[step])
            return
        order = order if self.images.held is None else order.to(device)
        shifts = shifts.to(device)
        for step, pixels in enumerate(self.images.stream(order)):
            moved = flip_and_shift(pixels, flips[step], shifts[step]) if data.flip or reach else pixels
            yield Batch(to_float(moved), labels[step], None if blends is None else blends[step])

    def _order(self, random: torch.Generator) -> Tensor:
        count = self.steps * self.batch_size
        size = len(self.labels)
        if not self.recipe.train.balance:
            rounds = [torch.randperm(size, generator=random) for _ in range(math.ceil(count / size))]
            return torch.cat(rounds)[:count]
        labels = self.labels.cpu() if self.labels.ndim == 1 else self.labels.cpu().argmax(1)
        return balanced_draws(self.cache.predicted if self.cache else labels, count, random)
