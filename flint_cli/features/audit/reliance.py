"""Whether the classifier relies on any cue that can be located: the audit's experiment, for other commands."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.experiment import Edit, Example, Experiment, Gap, Measurement, TrialImages, pasted, planned_sizes
from flint_cli.features.audit.edits import FEWEST_DONORS, MOST_USES
from flint_cli.features.audit.findings import LEAST_MARK_EFFECT
from flint_cli.features.audit.images import AuditImages
from flint_cli.support.records import Record
from flint_cli.support.statistics import groups_at

MOST_TRIALS = 160
# A cue is a small part of an image, so less counts than for the whole of its surroundings.
LEAST_SHIFT = 0.1


class Reliance(Record):
    """What pasting a cue does for the class that gains most. It is not `relied_on` only if both figures are bounded."""

    class_name: str
    effect: float
    effect_interval: list[float]
    shift: float | None
    shift_interval: list[float] | None
    trials: int
    relied_on: bool | None


@dataclass(frozen=True)
class Tried:
    reliance: Reliance
    class_index: int
    experiment: Experiment

    def example(self) -> Example:
        return self.experiment.example(self.experiment.typical_trial(self.class_index), self.class_index)


def cue_edit(images: AuditImages, donors: Tensor, lacking: Tensor, locate: Callable[[Tensor], Tensor]) -> Edit:
    """The cue goes from the rows `donors` (n,), where `locate` gives its masks (n, 1, H, W), to rows `lacking` (N,).

    The control takes the same area from an image that lacks it, and gets the donor's answer if any does.
    """
    predicted = images.predictions.predicted
    others = images.audited_first[lacking[images.audited_first]]
    usual = predicted[donors].mode().values if len(donors) else -1
    hosts = others[(predicted[others] == usual).int().argsort(stable=True)][: MOST_USES * len(donors)]
    turns = torch.arange(len(hosts)) // 2 % max(len(donors), 1)

    def stand_in(trial: int) -> int:
        rest = others[others != hosts[trial]]
        alike = rest[predicted[rest] == predicted[donors[turns[trial]]]]
        choices = alike if len(alike) >= FEWEST_DONORS else rest
        return int(choices[-1 - trial % len(choices)])

    def trial_images(trials: Tensor) -> TrialImages:
        giving = donors[turns[trials]]
        stand_ins = torch.tensor([stand_in(trial) for trial in trials.tolist()])
        host, donor, other = map(images.pixels, (hosts[trials], giving, stand_ins))
        return pasted(host, donor, locate(giving), other)

    usable = turns if len(donors) >= FEWEST_DONORS else turns[:0]
    return Edit(usable, trial_images, images.batch_size, groups=groups_at(images.groups, hosts))


def try_edit(
    classify: Callable[[Tensor], Tensor], edit: Edit, gaps: dict[int, Gap], classes: list[str], tests: int = 1
) -> Tried | None:
    """None if there are too few images. `tests` is the number of cues that are tried."""
    experiment = Experiment(classify, edit, planned_sizes(min(len(edit), MOST_TRIALS)))
    found = None
    while not experiment.is_finished and (found is None or found.reliance.relied_on is None):
        experiment.advance()
        c = int((experiment.edited - experiment.control).nan_to_num(0, 0, 0).mean(0).argmax())
        if measured := experiment.measure(c, gaps.get(c), tests * len(classes)):
            found = Tried(_reliance(measured, classes[c]), c, experiment)
    return found


def _reliance(found: Measurement, class_name: str) -> Reliance:
    shift = found.shift
    turns = found.is_significant and found.effect.value >= LEAST_MARK_EFFECT
    shifts = found.is_shifted and shift is not None and shift.value >= LEAST_SHIFT
    is_bounded = found.effect.high < 2 * LEAST_MARK_EFFECT and shift is not None and shift.high < 2 * LEAST_SHIFT
    return Reliance(
        class_name=class_name,
        effect=found.effect.value,
        effect_interval=found.effect.interval,
        shift=shift.value if shift else None,
        shift_interval=shift.interval if shift else None,
        trials=found.images,
        relied_on=True if turns or shifts else False if is_bounded else None,
    )
