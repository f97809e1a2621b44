"""Single attributes tested on the predictor itself: hide their region, or paste it into other classes' images."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ERROR_RATE, FEWEST_IMAGES, Design, Experiment, TrialImages, mean_estimate, pasted
from flint_cli.interpreter.regions import region
from flint_cli.regions.masks import Remembered
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence, ScoredImages
from flint_cli.support.records import Record
from flint_cli.support.statistics import share

# Of a class's images. An attribute that is rarer there is not the class's.
LEAST_SHARE = 0.03
# Each class's strongest pairs are the ones that people read, and get the most trials.
LEADING = 3


class Pair(Record):
    """docs/reference.md defines each. The `trials` were on images of `split`, in so many independent `units`."""

    class_name: str
    attribute: int
    relevance: float | None
    share: float
    drop: float
    drop_random: float
    flip: float | None
    area: float
    strength: float
    rank: int
    trials: int
    flip_control: float | None
    drop_interval: list[float]
    split: str
    units: int | None = None


class RarePair(Record):
    """An attribute that fires on too few `images` of a class to be measured."""

    class_name: str
    attribute: int
    images: int


class PairTester:
    """Tests on the first of `splits`, or on a later one where that has too few images of a pair."""

    def __init__(self, run: Run, splits: list[ScoredImages], presence: Presence):
        self.run = run
        self.splits = splits
        self.firing = {scored: presence.has_each(scored.predictions) & ~run.scan.dead for scored in splits}
        # The pairs of one class share images.
        self.maps = {scored: Remembered(partial(self._maps, scored)) for scored in splits}

    def test_class(self, c: int, trials: list[int], leading: int) -> list[Pair | RarePair]:
        """With each attribute that fires on it and has any `trials`, strongest first. The first few get `leading`."""
        firing = (self._shares(c) >= LEAST_SHARE).nonzero()[:, 0].tolist()
        found = sorted((self.test(c, j, trials[j]) for j in firing if trials[j]), key=_weakest_last)
        for place, one in enumerate(found[:LEADING]):
            if isinstance(one, Pair) and trials[one.attribute] < leading:
                found[place] = self.test(c, one.attribute, leading)
        for known in self.maps.values():
            known.clear()
        ranked = enumerate(sorted(found, key=_weakest_last), 1)
        return [one.model_copy(update={"rank": rank}) if isinstance(one, Pair) else one for rank, one in ranked]

    @torch.no_grad()
    def test(self, c: int, j: int, trials: int) -> Pair | RarePair:
        scored, members = self._members(c, j, min(trials, 2 * FEWEST_IMAGES))
        chosen = members[sample_indices(len(members), trials, 0)]
        if len(chosen) >= min(FEWEST_IMAGES, trials):
            hidden, inserted = self._experiments(scored, c, j, chosen)
            chosen = chosen[hidden.trials]
        if len(chosen) < min(FEWEST_IMAGES, trials):
            return RarePair(class_name=self.run.classes[c], attribute=j, images=len(chosen))
        intact = scored.predictions.about(c).probability[chosen]
        drops, random_drops = (intact - self.run.task.chances(one)[:, c] for one in (hidden.edited, hidden.control))
        flip = share(inserted.says(inserted.edited, c)) if inserted else None
        has_control = flip and not self.firing[scored][:, j].all()
        units = chosen if scored.groups is None else scored.groups[chosen]
        area = float(hidden.areas.mean())
        return Pair(
            class_name=self.run.classes[c],
            attribute=j,
            relevance=self.run.scan.value(c, j),
            share=float(self._shares(c)[j]),
            drop=float(drops.mean()),
            drop_random=float(random_drops.mean()),
            flip=flip,
            area=area,
            # A large region hides and sways just by covering the object, so size counts against it.
            strength=(max(float(drops.mean() - random_drops.mean()), 0) + (flip or 0)) * (1 - area) ** 2,
            rank=0,
            trials=len(chosen),
            flip_control=share(inserted.says(inserted.control, c)) if inserted and has_control else None,
            drop_interval=mean_estimate(drops, ERROR_RATE, units).clipped().interval,
            split=scored.split,
            units=len(units.unique()),
        )

    def _experiments(self, scored: ScoredImages, c: int, j: int, rows: Tensor) -> tuple[Experiment, Experiment | None]:
        """The regions at `rows` (n,) hidden, and pasted into any images of other classes. A trial counts in both."""
        random = np.random.RandomState(0)
        pixels = scored.pixels(rows)
        regions = region(self.maps[scored](rows)[..., j], pixels.shape[2:])

        def tried(images: Callable[[Tensor], TrialImages]) -> Experiment:
            classify = self.run.model.predictor.logits
            return Experiment(
                classify, Design(rows, images), [len(rows)], scored.images.batch_size, self.run.task
            ).run()

        # The same shape moved at random, wrapping round the edges, has exactly the same size.
        elsewhere = torch.stack([mask.roll(random.randint(mask.shape[1:]).tolist(), (1, 2)) for mask in regions])
        blank = pixels.new_tensor(self.run.manifest.data.appearance.fill).view(-1, 1, 1)
        hidden = tried(lambda at: pasted(pixels[at], blank, regions[at], blank, elsewhere[at]))
        is_own = scored.predictions.about(c).predicted == c
        if is_own.all():
            return hidden, None
        others = (~is_own).nonzero()[:, 0]
        lacking = ~self.firing[scored][:, j]
        plain = (lacking & is_own if (lacking & is_own).any() else lacking).nonzero()[:, 0]
        hosts = scored.pixels(others[np.resize(random.permutation(len(others)), len(rows))])
        stand_ins = scored.pixels(plain[random.randint(len(plain), size=len(rows))]) if len(plain) else hosts
        inserted = tried(lambda at: pasted(hosts[at], pixels[at], regions[at], stand_ins[at]))
        return hidden.among(inserted.trials), inserted.among(hidden.trials)

    def _shares(self, c: int) -> Tensor:
        audited = self.splits[0]
        return self.firing[audited][audited.predictions.about(c).predicted == c].double().mean(0)

    def _members(self, c: int, j: int, wanted: int) -> tuple[ScoredImages, Tensor]:
        """The rows of class `c` on which `j` fires, in the first split that has `wanted` of them, or else most."""
        choices = [
            (scored, (self.firing[scored][:, j] & (scored.predictions.about(c).predicted == c)).nonzero()[:, 0])
            for scored in self.splits
        ]
        return max(choices, key=lambda choice: min(len(choice[1]), wanted))

    def _maps(self, scored: ScoredImages, rows: Tensor) -> Tensor:
        """Each attribute's (n, h, w, J)."""
        maps = [self.run.model.attributes_of(scored.pixels(part)).maps for part in rows.split(scored.images.batch_size)]
        return torch.cat([part for part in maps if part is not None])


def _weakest_last(pair: Pair | RarePair) -> float:
    return -pair.strength if isinstance(pair, Pair) else math.inf
