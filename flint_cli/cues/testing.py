"""Testing a cue by its edit. Every command that asks whether a classifier relies on something does it here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from flint_cli.cues.bench import MOST_USES, Bench
from flint_cli.cues.cue import Cue
from flint_cli.experiment import FEWEST_DONORS, STAGES, Design, Experiment, Measurement, TrialImages, in_turn, pasted
from flint_cli.experiment.judge import PASTED, RELIED_ON, is_settled, judge
from flint_cli.interpreter.regions import region
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.records import Record


class CueTest:
    """Significance is corrected for so many `tests`."""

    def __init__(self, bench: Bench, cue: Cue, tests: int = 1, fixed: int | None = None):
        design = cue.design(bench)
        assert design is not None
        self.bench = bench
        self.cue = cue
        self.tests = tests
        self.experiment = bench.experiment(design, fixed)
        self.found: Measurement | None = None
        self.is_cut_short = False

    def run(self, is_open: Callable[[Measurement], bool] = lambda _: True, deadline: Deadline = NEVER) -> Self:
        """Add trials while the question `is_open`."""
        for size in self.experiment.sizes:
            if self.experiment.tried and deadline.left() <= 0:
                self.is_cut_short = True
                return self
            self.found = self.measure(self.experiment.run(size))
            if self.found and not is_open(self.found):
                break
        if self.found:
            self.found = self.cue.followed_up(self.bench, self.found, self.measure)
        return self

    def measure(self, experiment: Experiment) -> Measurement | None:
        """Its own experiment or another, for its class."""
        return experiment.measure(self.cue.class_index, self.bench.gaps.get(self.cue.class_index), self.tests)


class Reliance(Record):
    """A test's figures as `flint probe` and `flint drift` give them. `relied_on` is None if it is undecided."""

    class_name: str
    effect: float
    effect_interval: list[float]
    shift: float | None
    shift_interval: list[float] | None
    trials: int
    relied_on: bool | None

    def sentence(self) -> str:
        lead = {True: "The classifier relies on it.", False: "The classifier does not rely on it."}
        moved = "" if self.shift is None else f", and moves that score by {self.shift:z.2f} of the gap between classes"
        return (
            f"{'The experiment was not decisive.' if self.relied_on is None else lead[self.relied_on]} "
            f"Pasted into {self.trials:,} images, it turns {rounded(max(self.effect, 0))} more of them into "
            f"{quoted(self.class_name)} than a control does{moved}."
        )


def try_edit(bench: Bench, design: Design, tests: int) -> tuple[Reliance | None, Experiment]:
    """Test a pasted thing that has no class of its own. It points to the one whose logit it raises most."""
    experiment = bench.experiment(replace(design, hosts=design.hosts[: STAGES[1]]))
    found = None
    for size in experiment.sizes:
        experiment.run(size)
        c = int((experiment.edited - experiment.control).sum(0).argmax())
        found = experiment.measure(c, bench.gaps.get(c), tests * len(bench.run.classes))
        if found and is_settled(found, PASTED):
            break
    if found is None:
        return None, experiment
    reliance = Reliance(
        class_name=bench.run.classes[c],
        effect=found.effect.value,
        effect_interval=found.effect.interval,
        shift=found.shift.value if found.shift else None,
        shift_interval=found.shift.interval if found.shift else None,
        trials=found.images,
        relied_on=RELIED_ON[judge(found, PASTED)],
    )
    return reliance, experiment


def located(bench: Bench, donors: Tensor, lacking: Tensor, cells: Callable[[Tensor], Tensor]) -> Design:
    """For a thing that a search found in the rows `donors` (n,), and not in those `lacking` (N,) it.

    `cells` gives its maps (n, h, w) in some donors. The control takes the same area from an image that lacks it, and
    gets the donor's answer if any does.
    """
    predicted = bench.images.predictions.predicted
    others = bench.images.as_hosts(lacking)
    usual = predicted[donors].mode().values if len(donors) else -1
    hosts = others[(predicted[others] == usual).int().argsort(stable=True)][: MOST_USES * len(donors)]

    def stand_in(trial: int, donor: int) -> int:
        rest = others[others != hosts[trial]]
        alike = rest[predicted[rest] == predicted[donor]]
        choices = alike if len(alike) >= FEWEST_DONORS else rest
        return int(choices[-1 - trial % len(choices)])

    def images(trials: Tensor) -> TrialImages:
        (giving,) = in_turn(trials // 2, donors)
        stand_ins = torch.tensor(list(map(stand_in, trials.tolist(), giving.tolist())))
        host, donor, other = map(bench.images.pixels, (hosts[trials], giving, stand_ins))
        return pasted(host, donor, region(cells(giving), host.shape[2:]), other)

    return Design(hosts, images, donors, repeats=2)
