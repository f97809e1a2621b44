"""The images that experiments draw on: those that were asked about, and then the training images."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from flint_cli.classifiers.tasks import Task
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment.statistics import FEWEST_IMAGES, Gap, class_gaps
from flint_cli.run.predictions import Predictions, joined
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence, ScoredImages, score_splits, training_predictions
from flint_cli.support.sharing import shared

GAP_IMAGES = 256


class ImagePool:
    """Rows run through the `splits` in turn. The first is `audited`, and cues are learnt from the last, `training`.

    What counts as having an attribute is taken from the `reference` images, or else from the last split too.
    """

    def __init__(self, splits: list[ScoredImages], reference: Predictions | None = None):
        self.splits = splits
        self.audited, self.training = splits[0], splits[-1]
        self.batch_size = self.audited.images.batch_size
        self.predictions = joined(scored.predictions for scored in splits)
        self._about: dict[int, Predictions] = {}
        self.presence = Presence(reference or self.training.predictions)
        self.places = [(scored, row) for scored in splits for row in range(len(scored))]

    @classmethod
    def of(cls, run: Run, images: ImageSet) -> "ImagePool":
        return cls(score_splits(run, images), training_predictions(run))

    def __len__(self) -> int:
        return len(self.predictions)

    @cached_property
    def audited_first(self) -> Tensor:
        """All rows (N,) in a seeded order. Hosts come in this order, so that classes share them."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return order[(order >= len(self.audited)).int().argsort(stable=True)]

    def as_hosts(self, chosen: Tensor) -> Tensor:
        """The rows (n,) of the `chosen` (N,), in that order."""
        return self.audited_first[chosen[self.audited_first]]

    def as_donors(self, chosen: Tensor) -> Tensor:
        """The same, training images first: that is where a cue and a class came to go together."""
        return self.as_hosts(chosen).flip(0)

    @cached_property
    def groups(self) -> Tensor | None:
        """A number (N,) that the images of one group share, if any split has groups."""
        if all(scored.groups is None for scored in self.splits):
            return None
        own = [torch.arange(len(scored)) if scored.groups is None else scored.groups for scored in self.splits]
        return torch.cat([len(own) * groups + number for number, groups in enumerate(own)])

    @property
    def units(self) -> Tensor:
        """The same, where an image with no group is one of its own."""
        return torch.arange(len(self)) if self.groups is None else self.groups

    def rows_of(self, scored: ScoredImages) -> Tensor:
        """The rows (n,) of one of the splits."""
        start = sum(map(len, self.splits[: self.splits.index(scored)]))
        return torch.arange(start, start + len(scored))

    def is_of(self, scored: ScoredImages) -> Tensor:
        """Which images (N,) are of one of the splits."""
        return torch.isin(torch.arange(len(self)), self.rows_of(scored))

    def parts(self, rows: Tensor) -> list[tuple[ImageSet, Tensor]]:
        """Each set that some of the sorted `rows` (n,) come from, with their indices (m,) in it."""
        parts = [(one.images, one.predictions.indices[torch.isin(self.rows_of(one), rows)]) for one in self.splits]
        return [(images, indices) for images, indices in parts if len(indices)]

    def pixels(self, rows: Tensor) -> Tensor:
        """Pixels (n, C, H, W) of the images at `rows` (n,)."""
        starts = torch.tensor([0, *map(len, self.splits)]).cumsum(0)
        numbers = torch.bucketize(rows.contiguous(), starts, right=True) - 1
        parts = [self.splits[n].pixels(rows[numbers == n] - starts[n]) for n in numbers.unique().tolist()]
        return torch.cat(parts)[numbers.argsort(stable=True).argsort()]

    def about(self, c: int) -> Predictions:
        """The predictions as far as they bear on one class."""
        if c not in self._about:
            self._about[c] = self.predictions.about(c)
        return self._about[c]

    def having(self, attributes: list[int]) -> Tensor:
        """Which images (N,) have the attributes."""
        return self.presence.has(self.predictions, attributes)

    def name(self, row: int) -> str:
        scored, own = self.places[row]
        return scored.name(own)

    def split(self, rows: Tensor) -> str:
        """The split that most of `rows` (n,) are from."""
        is_audited = 2 * int((rows < len(self.audited)).sum()) >= len(rows)
        return (self.audited if is_audited else self.training).split

    def balanced(self, count: int, fewest: int = 1, among: Tensor | None = None) -> Tensor:
        """About `count` rows (n,), as many of each class and at least the `fewest`, from all or `among` (N,)."""
        order = self.audited_first if among is None else self.as_hosts(among)
        if self.predictions.has_several:
            members = self.predictions.members(self.predictions.truth.shape[1])[order]
            columns = [*members.T, ~members.any(1)]
            each = max(count // len(columns), fewest)
            return order[torch.stack([column & (column.cumsum(0) <= each) for column in columns]).any(0)]
        classes = self.predictions.classes[order]
        each = max(count // len(classes.unique()), fewest)
        return torch.cat([order[classes == c][:each] for c in classes.unique()])

    def mapped(self, work: Callable[[Tensor], Tensor], rows: Tensor, description: str | None = None) -> Tensor:
        """`work(pixels (n, C, H, W))` for the images at `rows` (N,), joined on the CPU."""
        parts = shared(lambda part: work(self.pixels(part)).cpu(), rows.split(self.batch_size), description)
        return torch.cat(list(parts))

    @torch.no_grad()
    def gaps(self, classify: Callable[[Tensor], Tensor], task: Task) -> dict[int, Gap]:
        """Each class's gap in the scores of `classify`, which gives logits (n, C) for pixels."""
        rows = self.balanced(GAP_IMAGES, FEWEST_IMAGES)
        logits = self.mapped(classify, rows)
        return class_gaps(logits, self.predictions[rows].members(logits.shape[1]), task)


def evenly(ordered: Tensor, count: int) -> Tensor:
    """So many of `ordered` (n,), evenly spaced, so that they are typical and not the most extreme."""
    return ordered[:: max(len(ordered) // count, 1)][:count]
