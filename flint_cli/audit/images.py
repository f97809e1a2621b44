"""The images that an audit draws on: those that it was asked about, and then the training images."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import FEWEST_IMAGES, Gap, class_gaps
from flint_cli.run.pool import Pool, open_pools
from flint_cli.run.presence import Presence, training_readout
from flint_cli.run.readout import Readout, joined
from flint_cli.run.run import Run
from flint_cli.support.sharing import shared

GAP_IMAGES = 256


class AuditImages:
    """Rows run through the `pools` in turn. The first is `audited`, and concepts are learnt from the last.

    What counts as having an attribute is taken from the `reference` images, or else from the last pool too.
    """

    def __init__(self, pools: list[Pool], reference: Readout | None = None):
        self.pools = pools
        self.audited = pools[0]
        self.batch_size = self.audited.images.batch_size
        self.readout = joined(pool.readout for pool in pools)
        self.presence = Presence(reference or pools[-1].readout)
        self.places = [(pool, row) for pool in pools for row in range(len(pool))]

    @classmethod
    def of(cls, run: Run, images: ImageSet) -> "AuditImages":
        return cls(open_pools(run, images), training_readout(run))

    def __len__(self) -> int:
        return len(self.readout)

    @cached_property
    def audited_first(self) -> Tensor:
        """All rows (N,) in a seeded order. Hosts come in this order, so that classes share them."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return order[(order >= len(self.audited)).int().argsort(stable=True)]

    @cached_property
    def training_first(self) -> Tensor:
        """All rows (N,). Donors come in this order: a cue and a class came to go together in training."""
        return self.audited_first.flip(0)

    def rows_of(self, pool: Pool) -> Tensor:
        """The rows (n,) of one of the pools."""
        return torch.arange(len(pool)) + (0 if pool is self.audited else len(self.audited))

    def pixels(self, rows: Tensor) -> Tensor:
        """Pixels (n, C, H, W) of the images at `rows` (n,)."""
        order = (rows >= len(self.audited)).int().argsort(stable=True)
        parts = (rows[rows < len(self.audited)], rows[rows >= len(self.audited)] - len(self.audited))
        pixels = torch.cat([pool.pixels(part) for pool, part in zip(self.pools, parts, strict=False) if len(part)])
        return pixels[order.argsort()]

    def having(self, attributes: list[int]) -> Tensor:
        """Which images (N,) have the attributes."""
        return self.presence.has(self.readout, attributes)

    def name(self, row: int) -> str:
        pool, own = self.places[row]
        return pool.name(own)

    def split(self, rows: Tensor) -> str:
        """The split that most of `rows` (n,) are from."""
        is_audited = 2 * int((rows < len(self.audited)).sum()) >= len(rows)
        return self.pools[0 if is_audited else -1].split

    def balanced(self, count: int, fewest: int = 1, among: Tensor | None = None) -> Tensor:
        """About `count` rows (n,), as many of each class and at least the `fewest`, from all or `among` (N,)."""
        order = self.audited_first if among is None else self.audited_first[among[self.audited_first]]
        classes = self.readout.classes[order]
        each = max(count // len(classes.unique()), fewest)
        return torch.cat([order[classes == c][:each] for c in classes.unique()])

    def mapped(self, work: Callable[[Tensor], Tensor], rows: Tensor, description: str | None = None) -> Tensor:
        """`work(pixels (n, C, H, W))` for the images at `rows` (N,), joined on the CPU."""
        parts = shared(lambda part: work(self.pixels(part)).cpu(), rows.split(self.batch_size), description)
        return torch.cat(list(parts))

    @torch.no_grad()
    def gaps(self, classify: Callable[[Tensor], Tensor]) -> dict[int, Gap]:
        """Each class's gap in the scores of `classify`, which gives logits (n, C) for pixels."""
        rows = self.balanced(GAP_IMAGES, FEWEST_IMAGES)
        return class_gaps(self.mapped(classify, rows), self.readout.classes[rows])
