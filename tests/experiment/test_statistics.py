"""The experiment's promises, by seeded simulation of a classifier whose true effect is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from flint_cli.experiment import Design, Estimate, Experiment, Gap, TrialImages, planned_sizes
from flint_cli.experiment.changes import paired_change
from flint_cli.experiment.judge import LIMITS, PASTED, judge, judge_factor
from flint_cli.experiment.statistics import class_gaps, paired_difference
from flint_cli.gates import Gate, Measure
from flint_cli.verdict.requirements import on_measurement


def logits(scores):
    return torch.stack([scores.flatten(), torch.zeros(len(scores))], 1)


def experiment(edited, control, donors=None, counted=None):
    """Each "image" is the score that the classifier gives it. The `donors` take turns."""
    edited, control = (torch.as_tensor(scores).float().view(-1, 1) for scores in (edited, control))

    def images(at):
        return TrialImages(*[edited[at]] * 4, control[at], None if counted is None else counted[at])

    design = Design(torch.arange(len(edited)), images, None if donors is None else torch.as_tensor(donors).unique())
    return Experiment(logits, design, planned_sizes(len(design)), 480)


def turning(random, turned, control, count=480):
    """The edit and its control turn these shares of the answers, independently."""
    return experiment(*(np.where(random.rand(count) < share, 1, -1) for share in (turned, control)))


def stages(trials, **options):
    return (trials.run(size).measure(0, **options) for size in trials.sizes)


@pytest.mark.parametrize(("turned", "control"), [(0.02, 0.0), (0.15, 0.0), (0.45, 0.3), (0.9, 0.05), (0.5, 0.5)])
def test_intervals_cover_the_true_effect_wherever_the_trials_stop(turned, control):
    random = np.random.RandomState(0)
    covered = [
        all(
            found.effect.low <= turned - control <= found.effect.high
            for found in stages(turning(random, turned, control))
        )
        for _ in range(200)
    ]
    assert np.mean(covered) >= 0.95


def test_many_images_of_a_few_patients_that_never_turn_do_not_clear_a_cue():
    scores = np.random.RandomState(0).randn(2, 60) / 100 - 3
    independent, of_three = (
        replace(experiment(*scores), groups=groups).run().measure(0, Gap(6, 0.1))
        for groups in (None, torch.arange(60) % 3)
    )
    assert (judge(independent, PASTED), judge(of_three, PASTED)) == ("cleared", "undecided")
    # A cue that turns half of all patients leaves three of them alone one time in eight.
    assert of_three.effect.high > 0.5
    same = torch.ones(60, dtype=torch.bool)
    assert paired_change(same, same, torch.arange(60) % 3).interval[0] < -0.5


def test_intervals_cover_when_donors_differ_and_the_gap_is_estimated():
    random = np.random.RandomState(0)
    donors = np.arange(48) % 12
    classes = torch.arange(80) % 2
    effects = []
    shifts = []
    for _ in range(1000):
        # The classes score 2 and −2. A donor adds 0 or 4, so the shift is a half, and it turns half of the answers.
        gap = class_gaps(
            logits(2 - 4 * classes + torch.from_numpy(random.randn(80))), classes[:, None] == torch.arange(2)
        )[0]
        control = -2 + 0.3 * random.randn(48)
        found = experiment(control + 4 * random.randint(2, size=12)[donors], control, donors).run().measure(0, gap)
        effects.append(found.effect.low <= 0.5 <= found.effect.high)
        shifts.append(found.shift.low <= 0.5 <= found.shift.high)
    assert np.mean(effects) >= 0.95
    assert np.mean(shifts) >= 0.95


def test_twenty_harmless_cues_rarely_yield_a_finding():
    random = np.random.RandomState(0)

    def is_proven():
        return any(judge(found, PASTED) == "proven" for found in stages(turning(random, 0.3, 0.3), tests=20))

    assert np.mean([any(is_proven() for _ in range(20)) for _ in range(60)]) <= 0.05


def test_twenty_cues_that_only_scatter_the_score_rarely_yield_a_shift():
    random = np.random.RandomState(0)
    donors = np.arange(160) % 32

    def is_proven(mean):
        # The gap is 4. Each donor, and each trial, moves the score either way by a good part of that.
        control = -20 + random.randn(160)
        trials = experiment(control + mean + 2 * random.randn(32)[donors] + random.randn(160), control, donors)
        return any(judge(found, PASTED) == "proven" for found in stages(trials, gap=Gap(4, 0.2), tests=20))

    assert np.mean([any(is_proven(0) for _ in range(20)) for _ in range(60)]) <= 0.05
    assert np.mean([is_proven(2) for _ in range(20)]) >= 0.9


@pytest.mark.parametrize("limits", LIMITS[:3], ids=lambda limits: limits.title)
def test_a_control_that_turns_most_answers_proves_and_clears_nothing(limits):
    random = np.random.RandomState(0)
    rulings = [judge(turning(random, turned, 0.8).run().measure(0, Gap(4, 0.2)), limits) for turned in (1, 0.8)]
    assert rulings == ["undecided", "undecided"]


@pytest.mark.parametrize(("control", "count"), [(0.0, 40), (0.0, 480), (0.3, 480)])
def test_an_effect_at_its_limit_rarely_passes_and_none_at_all_does(control, count):
    random = np.random.RandomState(0)
    gate = Gate.parse("effect<=0.1", [Measure("effect", is_share=True)])

    def passes(effect):
        trials = turning(random, control + effect, control, count)
        return any(on_measurement(gate, found, PASTED, "").met for found in stages(trials))

    assert np.mean([passes(0.1) for _ in range(200)]) <= 0.05
    assert np.mean([passes(0) for _ in range(50)]) >= 0.7


def test_with_no_control_turned_the_interval_is_clopper_and_pearsons():
    found = paired_difference(torch.arange(20) < 0, torch.arange(20) < 0, 0.05)
    assert found.interval == pytest.approx([-0.1684, 0.1684], abs=1e-4)
    assert paired_difference(torch.arange(20) < 5, torch.arange(20) < 0, 0.05).high == pytest.approx(0.4910, abs=1e-4)


def test_trials_whose_outputs_are_not_finite_do_not_count():
    found = experiment([1] * 12 + [np.nan] * 4, [-1] * 16).run().measure(0)
    assert (found.images, found.effect.value) == (12, 1)
    assert experiment([np.nan] * 16, [-1] * 16).run().measure(0) is None


def test_a_trial_that_does_not_count_cannot_be_read():
    scores = torch.arange(1.0, 61)
    trials = experiment(scores.where(scores != 2, torch.nan), -scores, counted=scores % 10 > 0).run(48).run(60)
    kept = [score for score in range(1, 61) if score != 2 and score % 10]
    assert (trials.tried, (trials.trials + 1).tolist()) == (60, kept)
    assert trials.edited[:, 0].tolist() == (-trials.control[:, 0]).tolist() == kept
    assert len(trials.areas) == len(trials.gains(0)) == len(trials.leads(0)) == trials.measure(0).images == len(kept)
    assert trials.among(torch.tensor([0, 1, 9, 10])).edited[:, 0].tolist() == [1, 11]


@pytest.mark.parametrize(
    ("auc", "ruling"),
    [
        ((0.6, 0.51, 0.69), "proven"),
        ((0.7, 0.45, 0.95), "undecided"),
        ((0.58, 0.5, 0.66), "undecided"),
        ((0.58, 0.52, 0.64), "cleared"),
    ],
)
def test_a_factor_is_judged_by_its_auc_and_both_of_its_bounds(auc, ruling):
    assert judge_factor(Estimate(*auc)) == ruling
