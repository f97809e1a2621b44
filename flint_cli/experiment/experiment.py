"""An edit's trials on a classifier, and what they come to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from flint_cli.classifiers.tasks import SINGLE_LABEL, Task
from flint_cli.experiment.edits import Design
from flint_cli.experiment.judge import Measurement
from flint_cli.experiment.statistics import (
    ERROR_RATE,
    FEWEST_IMAGES,
    Gap,
    design_effect,
    mean_estimate,
    paired_difference,
    paired_p_value,
)
from flint_cli.support.sharing import shared
from flint_cli.support.statistics import groups_at

# The numbers of trials after which an experiment may stop.
STAGES = (48, 160, 480)
MOST_TRIALS = STAGES[-1]
# Of an experiment that only informs.
FEW_TRIALS = 24
NOTHING = torch.empty(0)
NO_TRIALS = NOTHING.long()


@dataclass(frozen=True)
class Example:
    """One trial: images (C, H, W), the `mask` (H, W) that was carried, and the classifier's answers.

    `classes` and `probabilities` (3,) are for the `host` as it is, `changed`, and under the `control`. A model
    with several answers is asked about one class alone, and the class C stands for no.
    """

    donor: Tensor
    mask: Tensor
    host: Tensor
    changed: Tensor
    control: Tensor
    classes: Tensor
    probabilities: Tensor


def planned_sizes(available: int, fixed: int | None = None) -> list[int]:
    """The stages that so many images allow, or the one `fixed` size."""
    sizes = {min(size, available) for size in ([fixed] if fixed else STAGES)}
    return sorted(size for size in sizes if size >= min(FEWEST_IMAGES, fixed or FEWEST_IMAGES))


@dataclass(eq=False)
class Experiment:
    """A group-sequential design: the error rate is split evenly among the `sizes`, so it may stop at any of them.

    `classify` gives logits (n, C) for pixels (n, channels, H, W). `answers` (N, C) are its own for the hosts as they
    are. Trials whose hosts are of one of the `groups` (N,), such as a patient, are no more independent than a donor's.

    Of those that were `tried`, it keeps only the `trials` (n,) that count, with their `areas` (n,) and their logits
    (n, C), `edited` and under the `control`. Those that the edit left out, or that the classifier failed on, are gone.
    """

    classify: Callable[[Tensor], Tensor]
    design: Design
    sizes: list[int]
    batch_size: int
    task: Task = SINGLE_LABEL
    groups: Tensor | None = None
    answers: Tensor | None = None
    tried: int = 0
    trials: Tensor = NO_TRIALS
    edited: Tensor = NOTHING
    control: Tensor = NOTHING
    areas: Tensor = NOTHING

    @torch.no_grad()
    def run(self, size: int | None = None) -> "Experiment":
        """Go on to one of the `sizes`, by default the last."""

        def answer(trials: Tensor) -> list[Tensor]:
            batch = self.design.images(trials)
            edited, control = (self.classify(pixels).cpu() for pixels in (batch.edited, batch.control))
            counts = edited.isfinite().all(1) & control.isfinite().all(1)
            if batch.counted is not None:
                counts &= batch.counted
            return [column[counts] for column in (trials, edited, control, batch.mask.flatten(1).float().mean(1).cpu())]

        stop = size or max(self.sizes, default=0)
        found = shared(answer, torch.arange(self.tried, stop).split(self.batch_size) if stop else [])
        columns = zip((self.trials, self.edited, self.control, self.areas), *found, strict=True)
        self.trials, self.edited, self.control, self.areas = map(torch.cat, columns)
        self.tried = stop
        return self

    def among(self, trials: Tensor) -> "Experiment":
        """With only those of some `trials` (m,) that count."""
        kept = torch.isin(self.trials, trials)
        columns = {name: getattr(self, name)[kept] for name in ("trials", "edited", "control", "areas")}
        return replace(self, **columns)

    def says(self, logits: Tensor, c: int) -> Tensor:
        return self.task.says(logits)[:, c]

    def leads(self, c: int) -> Tensor:
        """For each trial (n,), 1 if only the edit turned the image into the class, −1 if only the control did, or 0."""
        return self.says(self.edited, c).double() - self.says(self.control, c).double()

    def gains(self, c: int) -> Tensor:
        """How far the edit raises the class's score above the control's, in each trial (n,)."""
        return (self.task.score(self.edited, c) - self.task.score(self.control, c)) / self.design.steps

    def units(self, values: Tensor) -> Tensor:
        """Each trial's donor or its host's group (n,): whichever makes the trials' `values` (n,) more alike."""
        donors = self.design.donors
        ways = [self.trials if donors is None else self.trials // self.design.repeats % len(donors)]
        ways += [] if self.groups is None else [self.groups[self.trials]]
        return max(ways, key=lambda units: math.inf if len(units.unique()) < 2 else design_effect(values, units))

    def measure(self, c: int, gap: Gap | None = None, tests: int = 1) -> Measurement | None:
        """None from too few trials. Significance is corrected for so many `tests` of two measures (Bonferroni)."""
        if len(self.trials) < FEWEST_IMAGES:
            return None
        gains = self.gains(c)
        units = self.units(gains)
        if len(units.unique()) < 2:
            return None
        turned, turned_anyway = self.says(self.edited, c), self.says(self.control, c)
        rises = self.task.chances(self.edited) - self.task.chances(self.control)
        had = False if self.answers is None else self.answers[self.trials, c]
        alpha = ERROR_RATE / len(self.sizes)
        level = alpha / (2 * tests)
        return Measurement(
            images=len(self.trials),
            turned=float(turned.double().mean()),
            control=float(turned_anyway.double().mean()),
            effect=paired_difference(turned, turned_anyway, alpha, units, groups_at(self.groups, self.trials)),
            rise=mean_estimate(rises[:, c], alpha, units),
            shift=gap.share(mean_estimate(gains, alpha, units), alpha) if gap else None,
            is_significant=paired_p_value(turned, turned_anyway, units) < level,
            is_shifted=mean_estimate(gains, 2 * level, units).low > 0,
            area=float(self.areas.mean()),
            damage=float((turned_anyway > had).double().mean()),
        )

    @torch.no_grad()
    def example(self, c: int) -> Example:
        """A typical trial, and not the most dramatic: of those whose answer turned, or else of the larger shifts."""
        gains = self.gains(c)
        turned = self.leads(c) > 0
        chosen = (turned if turned.any() else gains >= gains.median()).nonzero()[:, 0]
        middle = chosen[gains[chosen].argsort(stable=True)[len(chosen) // 2]]
        shown = self.design.images(self.trials[middle, None])
        logits = torch.stack([self.classify(shown.host)[0].cpu(), self.edited[middle], self.control[middle]])
        chances = self.task.chances(logits)
        probabilities, classes = chances.max(1)
        if not self.task.has_one_answer:
            classes = torch.where(chances[:, c] > 0.5, c, logits.shape[1])
            probabilities = chances[:, c].maximum(1 - chances[:, c])
        mask = shown.mask if shown.outline is None else shown.outline
        pictures = (shown.donor, mask[0], shown.host, shown.edited, shown.control)
        donor, mask, host, edited, control = (picture[0].cpu() for picture in pictures)
        return Example(donor, mask, host, edited, control, classes, probabilities)
