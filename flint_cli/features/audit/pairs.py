"""Single attributes tested on the predictor itself: hide their region, or paste it into other classes' images."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ERROR_RATE, FEWEST_IMAGES, Design, Experiment, TrialImages, mean_estimate, pasted
from flint_cli.interpreter.regions import hide, region
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence, ScoredImages, training_predictions
from flint_cli.support.records import Record
from flint_cli.support.sharing import shared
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
        self.colour = run.manifest.data.appearance.fill
        self.firing = {scored: presence.has_each(scored.predictions) & ~run.scan.dead for scored in splits}
        # The pairs of one class share images.
        self.maps: dict[tuple[ScoredImages, int], Tensor] = {}

    def test_all(
        self, classes: list[int], trials: Callable[[int, int], int], leading: int
    ) -> tuple[list[Pair], list[RarePair]]:
        """Each of `classes` with every attribute that fires on it, strongest first in a class.

        A class and attribute get their number of `trials`, which may be 0, and a leading pair at least `leading`.
        """
        found = list(shared(lambda c: self._test_class(c, trials, leading), classes, "Testing single attributes"))
        return [pair for pairs, _ in found for pair in pairs], [pair for _, rare in found for pair in rare]

    def _test_class(self, c: int, trials: Callable[[int, int], int], leading: int) -> tuple[list[Pair], list[RarePair]]:
        found = []
        rare = []
        for j in (self._shares(c) >= LEAST_SHARE).nonzero()[:, 0].tolist():
            if not (wanted := trials(c, j)):
                continue
            count = len(self._members(c, j, FEWEST_IMAGES)[1])
            if count < min(FEWEST_IMAGES, wanted):
                rare.append(RarePair(class_name=self.run.classes[c], attribute=j, images=count))
            else:
                found.append(self.test(c, j, wanted))
        found.sort(key=_weakest_last)
        found[:LEADING] = [
            self.test(c, p.attribute, leading) if trials(c, p.attribute) < leading else p for p in found[:LEADING]
        ]
        found.sort(key=_weakest_last)
        self.maps.clear()
        return [pair.model_copy(update={"rank": rank}) for rank, pair in enumerate(found, 1)], rare

    @torch.no_grad()
    def test(self, c: int, j: int, trials: int) -> Pair:
        scored, members = self._members(c, j, min(trials, 2 * FEWEST_IMAGES))
        chosen = members[sample_indices(len(members), trials, 0)]
        random = np.random.RandomState(0)
        pixels = scored.pixels(chosen)
        regions = region(self._maps(scored, chosen, pixels)[..., j], pixels.shape[2:])
        # The same shape moved at random, wrapping round the edges, has exactly the same size.
        elsewhere = torch.stack([mask.roll(random.randint(mask.shape[1:]).tolist(), (1, 2)) for mask in regions])
        hidden = self._experiment(pixels, lambda at: self._hidden(pixels[at], regions[at], elsewhere[at]))
        chosen = chosen[hidden.trials]
        intact = scored.predictions.about(c).probability[chosen]
        drops, random_drops = (intact - self.run.task.chances(one)[:, c] for one in (hidden.edited, hidden.control))
        flip, flip_control = self._flips(scored, c, j, pixels, regions, random)
        units = chosen if scored.groups is None else scored.groups[chosen]
        area = float(regions.float().mean())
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
            flip_control=flip_control,
            drop_interval=mean_estimate(drops, ERROR_RATE, units).clipped().interval,
            split=scored.split,
            units=len(units.unique()),
        )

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

    def _maps(self, scored: ScoredImages, rows: Tensor, pixels: Tensor) -> Tensor:
        new = torch.tensor(
            [i for i, row in enumerate(rows.tolist()) if (scored, row) not in self.maps], dtype=torch.long
        )
        for batch in new.split(scored.images.batch_size) if len(new) else ():
            maps = self.run.model.attributes_of(pixels[batch]).maps
            assert maps is not None
            self.maps |= {(scored, row): found for row, found in zip(rows[batch].tolist(), maps, strict=True)}
        return torch.stack([self.maps[scored, row] for row in rows.tolist()])

    def _flips(
        self, scored: ScoredImages, c: int, j: int, pixels: Tensor, regions: Tensor, random: np.random.RandomState
    ) -> tuple[float | None, float | None]:
        """The share of other classes' images that the regions turn into `c`, and that of the control if any turn."""
        others = (scored.predictions.about(c).predicted != c).nonzero()[:, 0]
        if not len(others):
            return None, None
        lacking = ~self.firing[scored][:, j]
        alike = lacking & (scored.predictions.about(c).predicted == c)
        rows = (alike if alike.any() else lacking).nonzero()[:, 0]
        hosts = scored.pixels(others[np.resize(random.permutation(len(others)), len(pixels))])
        stand_ins = scored.pixels(rows[random.randint(len(rows), size=len(pixels))]) if len(rows) else hosts
        found = self._experiment(pixels, lambda at: pasted(hosts[at], pixels[at], regions[at], stand_ins[at]))
        flip, control = (share(found.says(logits, c)) for logits in (found.edited, found.control))
        return flip, control if flip and len(rows) else None

    def _hidden(self, pixels: Tensor, regions: Tensor, elsewhere: Tensor) -> TrialImages:
        edited, control = (hide(pixels, masks, self.colour) for masks in (regions, elsewhere))
        return TrialImages(pixels, regions, pixels, edited, control)

    def _experiment(self, pixels: Tensor, images: Callable[[Tensor], TrialImages]) -> Experiment:
        """A trial for each of `pixels` (N, C, H, W)."""
        design = Design(torch.arange(len(pixels)), images)
        classify, batch_size = self.run.model.predictor.logits, self.splits[0].images.batch_size
        return Experiment(classify, design, [len(pixels)], batch_size, self.run.task).run()


def measure_pairs(
    run: Run, splits: list[ScoredImages], classes: list[int], gated: Callable[[int], int], trials: int | None
) -> tuple[list[Pair], list[RarePair]]:
    """Every attribute in `classes`. One that `gated` gives trials to is tested in all classes."""
    usual = 100 if run.manifest.has_small_images else FEWEST_IMAGES

    def wanted(class_index: int, attribute: int) -> int:
        if not gated(attribute) and class_index not in classes:
            return 0
        return trials or max(usual, gated(attribute))

    has_gates = any(map(gated, range(run.attribute_count)))
    given = splits[0].predictions.answers(len(run.classes)).any(0).nonzero()[:, 0].tolist()
    every = given if has_gates else sorted(classes)
    presence = Presence(training_predictions(run) or splits[-1].predictions)
    return PairTester(run, splits, presence).test_all(every, wanted, trials or max(usual, 2 * FEWEST_IMAGES))


def _weakest_last(pair: Pair) -> float:
    return -pair.strength
