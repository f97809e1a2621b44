"""Which concepts sway the classifier, worst first. Trials go where that is still in doubt."""

from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from flint_cli.engine.kinds.sorting import Kind
from flint_cli.engine.pool import Pool
from flint_cli.engine.rationing import beyond_the_cap
from flint_cli.engine.transplants import FEWEST_IMAGES, Experiment
from flint_cli.run.run import Run
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.progress import track
from flint_cli.support.records import Record
from flint_cli.support.statistics import share, sign_test, wilson_interval

# A finding changes this many more answers than its control, which chance would do less often than CHANCE.
LEAST_LEAD = 0.05
CHANCE = 0.01
# Trials stop on a concept that has done nothing, once its effect is known to lie under this.
NEGLIGIBLE = 0.11
# The order of this many shortcuts is worth more trials.
RANKED = 3

LeftOut = Literal["cap", "time"]


class Finding(Record):
    """Carried into `images` images of other classes, the concept turned the share `effect` of them into its class.

    `control` is that share for the same regions from images that lack it. The regions came from `split`, and were
    carried into `hosts`. `share` of the class's audited images have it, and `train_share` of its training images.
    With too few images, or if it was `left_out`, there is no effect, interval or control.
    """

    class_name: str
    attributes: list[int]
    kind: Kind
    effect: float | None
    interval: list[float] | None
    control: float | None
    images: int
    split: str
    hosts: str
    share: float | None
    train_share: float | None
    look: str | None
    proven: bool
    left_out: LeftOut | None = None

    @property
    def lead(self) -> float:
        return (self.effect or 0) - (self.control or 0)

    @property
    def is_shortcut(self) -> bool:
        return self.proven and self.kind != "object"


@dataclass(frozen=True)
class Demonstration:
    """One trial: images (C, H, W), the `mask` (H, W) that was carried, and f's answers.

    `classes` and `probabilities` (3,) are for the `host` as it is, `changed`, and under the `control`.
    """

    donor: Tensor
    mask: Tensor
    host: Tensor
    changed: Tensor
    control: Tensor
    classes: Tensor
    probabilities: Tensor


@dataclass(frozen=True)
class Budget:
    """Every concept gets `first` trials, or what `needed` says for its kind, and one in doubt up to `most`.

    The cap and the `deadline` leave out only kinds that are not `needed`.
    """

    first: int
    most: int
    needed: dict[str, int] = field(default_factory=dict)
    is_capped: bool = False
    deadline: Deadline = NEVER


class Series:
    """An experiment's trials so far."""

    def __init__(self, run: Run, experiment: Experiment):
        self.run = run
        self.experiment = experiment
        self.concept = experiment.concept
        self.changed = torch.empty(0, len(run.classes))
        self.control = torch.empty(0, len(run.classes))
        self.left_out: LeftOut | None = None

    def __len__(self) -> int:
        return len(self.changed)

    def extend_to(self, count: int) -> None:
        count = min(count, self.experiment.most)
        if count > len(self):
            answers = self.experiment.answers(self.run.model.predictor, len(self), count)
            self.changed = torch.cat([self.changed, answers.changed])
            self.control = torch.cat([self.control, answers.control])

    @property
    def turned(self) -> Tensor:
        return self.changed.argmax(1) == self.concept.class_index

    @property
    def turned_anyway(self) -> Tensor:
        return self.control.argmax(1) == self.concept.class_index

    @property
    def lead(self) -> float:
        return (int(self.turned.sum()) - int(self.turned_anyway.sum())) / max(len(self), 1)

    @property
    def proven(self) -> bool:
        wins = int((self.turned & ~self.turned_anyway).sum())
        losses = int((self.turned_anyway & ~self.turned).sum())
        return len(self) >= FEWEST_IMAGES and self.lead >= LEAST_LEAD and sign_test(wins, losses) < CHANCE

    @property
    def lead_interval(self) -> list[float]:
        return wilson_interval(round(max(self.lead, 0) * len(self)), len(self))

    def finding(self, audited: Pool, training: Pool | None) -> Finding:
        measured = len(self) >= FEWEST_IMAGES and not self.left_out
        return Finding(
            class_name=self.run.classes[self.concept.class_index],
            attributes=self.concept.attributes,
            kind=self.concept.kind,
            effect=share(self.turned) if measured else None,
            interval=wilson_interval(int(self.turned.sum()), len(self)) if measured else None,
            control=share(self.turned_anyway) if measured else None,
            images=len(self) if self.left_out else len(self) or self.experiment.images,
            split=self.experiment.source.split,
            hosts=self.experiment.target.split,
            share=self._share(audited),
            train_share=self._share(training) if training else None,
            look=self.concept.look.name if self.concept.look else None,
            proven=self.proven,
            left_out=self.left_out,
        )

    def demonstration(self) -> Demonstration:
        """The middle one of the trials that the effect counts, and not the most dramatic."""
        counted = (self.turned & ~self.turned_anyway).nonzero()[:, 0]
        trial = counted[self.changed[counted, self.concept.class_index].argsort(stable=True)[len(counted) // 2]]
        shown = self.experiment.transplant(trial[None])
        host = self.experiment.target.readout[self.experiment.hosts[trial]]
        probabilities, classes = torch.stack([self.changed[trial], self.control[trial]]).max(1)
        return Demonstration(
            donor=shown.donor[0].cpu(),
            mask=shown.masks[0, 0].cpu(),
            host=shown.host[0].cpu(),
            changed=shown.changed[0].cpu(),
            control=shown.control[0].cpu(),
            classes=torch.cat([host.predicted[None], classes]),
            probabilities=torch.cat([host.probability[None], probabilities]),
        )

    def _share(self, pool: Pool) -> float | None:
        if self.concept.seen:
            return self.concept.share if pool is self.experiment.source else None
        return share(self.concept.having(pool.readout)[pool.readout.classes == self.concept.class_index])


def investigate(run: Run, experiments: list[Experiment], budget: Budget) -> list[Series]:
    """`experiments` come most telling first. Returns shortcuts, then subjects, then what was not proven."""
    every = [Series(run, experiment) for experiment in experiments]
    for series, is_beyond in zip(every, beyond_the_cap([series.concept for series in every]), strict=True):
        if budget.is_capped and is_beyond and series.concept.kind not in budget.needed:
            series.left_out = "cap"
    suspects = [series for series in every if series.concept.kind != "object"]
    subjects = [series for series in every if series.concept.kind == "object"]
    for group in (suspects, subjects):
        _try(group, budget, every[:RANKED])
        _settle(group, budget)
    return sorted(every, key=lambda series: (not series.proven, series.concept.kind == "object", -series.lead))


def _try(group: list[Series], budget: Budget, foremost: list[Series]) -> None:
    """The `foremost` are tried however late it is, so that there is a verdict."""
    wanted = [series for series in group if not series.left_out]
    for series in track(wanted, "Carrying regions", len(wanted)):
        if series in foremost or _has_time(series, budget):
            series.extend_to(max(budget.first, budget.needed.get(series.concept.kind, 0)))
        else:
            series.left_out = "time"


def _settle(group: list[Series], budget: Budget) -> None:
    """A doubt that time leaves unsettled is not a clean result, so it counts as left out."""
    while doubtful := [s for s in _in_doubt(group) if len(s) < min(budget.most, s.experiment.most)]:
        affordable = [series for series in doubtful if _has_time(series, budget)]
        for series in track(affordable, "Settling doubts", len(affordable)):
            if _has_time(series, budget):
                series.extend_to(min(2 * len(series), budget.most))
        if not affordable:
            for series in doubtful:
                series.left_out = None if series.proven else "time"
            return


def _has_time(series: Series, budget: Budget) -> bool:
    return series.concept.kind in budget.needed or budget.deadline.left() > 0


def _in_doubt(every: list[Series]) -> list[Series]:
    """The concepts that are neither proven nor ruled out, and the worst shortcuts while their order is unsure."""
    suspects = [series for series in every if series.concept.kind != "object" and len(series)]
    proven = sorted((series for series in suspects if series.proven), key=lambda series: -series.lead)
    doubtful = [s for s in suspects if not s.proven and (s.concept.kind == "mark" or s.lead_interval[1] > NEGLIGIBLE)]
    doubtful += [s for s in every if s.concept.kind == "object" and not s.proven and s.lead > 2 * NEGLIGIBLE]
    for series in proven[:RANKED]:
        low, high = series.lead_interval
        is_close = any(low < other.lead < high for other in proven if other is not series)
        if is_close or high - low > 2 * NEGLIGIBLE:
            doubtful.append(series)
    return doubtful
