"""What counts as help, on figures that are written out."""

import pytest

from flint_cli.features.repair.verdict import verdict
from flint_cli.run.repair import Change, EffectChange, FactorChange, Figure, Judged, RepairRecord, Shortcut, Standing


def figure(value):
    return Figure(value=value, interval=[value - 0.02, value + 0.02], images=5000)


def sure_change(before, after):
    change = after - before
    interval = sorted([0.9 * change, 1.1 * change])
    return Change(before=figure(before), after=figure(after), change=change, interval=interval)


def mark(**figures):
    return {"effects": [EffectChange(name="logo", kind="mark", attributes=[0], class_name="cat", **figures)]}


def effect(before, after):
    return mark(before=figure(before), after=figure(after), interval=sure_change(before, after).interval)


def trait(after, ruling):
    return mark(before=figure(0.8), after=figure(after), ruling=ruling)


def shift(before, after):
    return mark(shift=sure_change(before, after))


def factor(before, after):
    return {"factors": [FactorChange(name="ruler", auc=sure_change(before, after))]}


def judged(on, before, after):
    change = sure_change(before, after)
    return Judged(on=on, images=5000, balanced_accuracy=change, worst_class=change, auc=change)


def swapped(before, after):
    return {"judged": [judged("swapped", before, after)]}


def field(before, after):
    return {"judged": [judged("field", before, after), judged("test", 0.9, 0.9)]}


def outcome_of(figures):
    standing = Standing(accuracy=figure(0.9), worst_slice=None, effect=None)
    unchanged = {"before": standing, "after": standing, "effects": []}
    unchanged["removed"] = [Shortcut(name="logo", kind="mark", attributes=[0])]
    return verdict(RepairRecord.model_construct(**unchanged | figures), [], classes=2)[0]


@pytest.mark.parametrize(
    ("figures", "outcome"),
    [
        (shift(0.65, 0.65 - 1e-8), "failed"),
        (shift(0.65, 0.62), "failed"),
        (shift(0.65, 0.3), "unverified"),
        (effect(0.9, 0.86), "failed"),
        (effect(0.9, 0.1), "unverified"),
        (trait(0.4, "proven"), "failed"),
        (trait(0.79, "undecided"), "failed"),
        (trait(0.1, "undecided"), "unverified"),
        ({"judged": [judged("validation", 0.36, 0.62), judged("test", 0.9, 0.9)]}, "failed"),
        (factor(0.75, 0.74), "failed"),
        (factor(0.75, 0.55), "unverified"),
        (swapped(0.6, 0.61), "failed"),
        (swapped(0.6, 0.8), "unverified"),
        (field(0.36, 0.38), "failed"),
        (field(0.36, 0.62), "verified"),
    ],
)
def test_a_gain_that_is_sure_but_slight_is_no_repair(figures, outcome):
    assert outcome_of(figures) == outcome


@pytest.mark.parametrize("measure", [effect, shift])
@pytest.mark.parametrize("after", [0.5, -0.3])
def test_a_figure_that_began_below_zero_had_nothing_to_gain(measure, after):
    assert outcome_of(measure(-0.02, after)) == "failed"
