"""A mark, such as a logo, a line of text, a sticker or a frame; and whatever else some attributes fire at."""

import torch
from torch import Tensor

from flint_cli.cues.augmentation import Augmentation, MarkSpread
from flint_cli.cues.bench import MOST_USES, Bench
from flint_cli.cues.cue import Cue, Identity
from flint_cli.experiment import Design, TrialImages, in_turn, pasted
from flint_cli.interpreter.regions import region
from flint_cli.regions.marks import Mark, control_pixels
from flint_cli.regions.patches import Patches
from flint_cli.support.errors import InputError

DONORS = 64
# Copies of a mark are much alike, so each may serve many hosts.
USES = 16


class AttributeRegion(Cue):
    """It is taken by the cells that the attributes win."""

    region: str = "attributes"

    def design(self, bench: Bench) -> Design:
        """A part of the background goes around the host's subject."""
        pool = bench.images
        has = pool.having(self.attributes)
        donors = pool.as_donors(has & (pool.about(self.class_index).predicted == self.class_index))
        spares_subject = self.kind == "context"
        hosts = bench.hosts(self.class_index, ~has & bench.subject.covered if spares_subject else ~has)
        stand_ins = bench.finder.lacking(self.attributes, self.class_index)

        def images(trials: Tensor) -> TrialImages:
            rows = in_turn(trials, hosts, donors, stand_ins)
            host, donor, other = map(pool.pixels, rows)
            mask = bench.cells_won(self.attributes, rows[1])
            return pasted(host, donor, mask & ~bench.subject.masks(rows[0]) if spares_subject else mask, other)

        return Design(hosts[: MOST_USES * len(donors)], images, donors)

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation:
        pool = bench.images
        donors = bench.finder.strongest(self.attributes)[:DONORS]
        if not len(donors):
            raise InputError(f"No training image has {bench.run.label(self.attributes[0])}, so it cannot be removed.")
        masks = region(pool.predictions.cells(self.attributes, donors), torch.Size(bench.run.preprocessing.size))
        stand_ins = bench.finder.lacking(self.attributes, self.class_index)[:DONORS]
        return MarkSpread(bench, self.attributes, Patches.of(pool.pixels(donors), masks, pool.pixels(stand_ins)))


class MarkCue(AttributeRegion):
    """`pattern` is a small grey picture of it. A frame has none."""

    region: str = "mark"
    pattern: str | None = None

    noun = "a mark"

    def identity(self) -> Identity:
        return Identity(class_name=self.class_name, kind="mark", pattern=self.pattern)

    def located(self, bench: Bench) -> Mark | None:
        leader = self.attributes[:1]
        return bench.finder.find(leader, self.class_index, DONORS) or bench.finder.find(leader)

    def design(self, bench: Bench) -> Design:
        """Its own pixels are pasted, and for the control the same area of an image that lacks it."""
        mark = self.located(bench)
        if mark is None:
            return super().design(bench)
        hosts = bench.hosts(self.class_index, ~bench.images.having(self.attributes[:1]))
        stand_ins = bench.finder.lacking(self.attributes[:1], self.class_index)

        def images(trials: Tensor) -> TrialImages:
            masks, *rows = in_turn(trials, mark.masks, hosts, mark.rows, stand_ins)
            host, donor, other = map(bench.images.pixels, rows)
            return pasted(host, donor, masks, control_pixels(host, masks, other))

        return Design(hosts[: USES * len(mark.rows)], images, mark.rows)

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation:
        patches = self.patches(bench, DONORS)
        return MarkSpread(bench, self.attributes, patches) if patches else super().augmentation(bench, rows)

    def patches(self, bench: Bench, count: int) -> Patches | None:
        """So many copies of it, which can be pasted into any images."""
        mark = self.located(bench)
        if mark is None:
            return None
        stand_ins = bench.finder.lacking(self.attributes[:1], self.class_index)
        pixels, others = (bench.images.pixels(rows[:count]) for rows in (mark.rows, stand_ins))
        return Patches.of(pixels, mark.masks[:count], others)
