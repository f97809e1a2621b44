"""What a repair did, measured on the test images and on any from the field."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues import Bench
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment.changes import (
    TopAnswers,
    changed_images,
    factor_change,
    judge_answers,
    paired_change,
    slice_changes,
    worst_slices,
)
from flint_cli.features.audit import Audit
from flint_cli.features.repair.effects import Comparer, figure_of
from flint_cli.features.repair.grouping import CueGroups, Known, grouped_rows
from flint_cli.features.repair.plan import Plan, as_shortcut
from flint_cli.features.repair.remains import (
    in_audit,
    in_effects,
    in_factors,
    in_field,
    worth_labelling,
    write_to_label,
)
from flint_cli.features.repair.request import OtherImages
from flint_cli.features.repair.verdict import has_helped, label_these, notes, verdict
from flint_cli.run.predictions import MOST_IMAGES, Predictions
from flint_cli.run.repair import Candidate, Figure, Judged, Outcome, Remaining, RepairRecord, Standing
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, predictions_of, score_images
from flint_cli.support.records import Record
from flint_cli.support.statistics import groups_at
from flint_cli.verdict import Finding

MOST_JUDGED = 2000
# As many as the audit has read traits in.
MOST_GROUPED = 360


class Unchanged(Record):
    """What is said of a classifier that has nothing to remove. The fields are those of a `RepairRecord`."""

    verdict: str = ""
    outcome: Outcome | None = None
    remains: list[str] = []
    collect: str | None = None
    to_label: list[str] = []


def unchanged(test: ScoredImages, run: Run, plan: Plan, others: OtherImages, folder: Path) -> Unchanged:
    """Labelled images from the field settle a doubt. If the classifier fails there, only they can mend it."""
    if not plan.doubts or others.field is None:
        return Unchanged(verdict=plan.nothing_found)
    field = score_images(run, others.field, MOST_JUDGED)
    to_label = worth_labelling(field)
    write_to_label(folder, to_label)
    steps = [label_these(to_label, folder)] if to_label else []
    on_field, on_test = _judged("field", run, run, others.field), _judged("test", run, run, test.images)
    left = in_field(on_field, on_test, field, test.predictions, run.classes)
    if left is None:
        return Unchanged(verdict=" ".join([plan.nothing_found, *steps]), to_label=to_label)
    words = f"No shortcut is proven, so nothing was changed. But the data must change: {left.what}."
    return Unchanged(
        verdict=" ".join([words, *(steps or [f"Collect {left.collect}, and repair again with --tune-on."])]),
        outcome="data_must_change",
        remains=[left.what],
        collect=left.collect,
        to_label=to_label,
    )


def check(
    bench: Bench, plan: Plan, known: Known, audited: Audit, others: OtherImages, candidate: Candidate | None
) -> RepairRecord:
    """The `bench` is the old run's, and `audited` is the audit of the new one."""
    old, new = bench.run, audited.run
    test = bench.images.audited
    was, now = _both(old, new, test.images, MOST_IMAGES)
    was_right, is_right = (one.predicted == one.labels for one in (was, now))
    accuracy = paired_change(was_right, is_right, test.groups)
    slices = slice_changes(_members(bench, plan, known), was_right, is_right, test.groups)
    worst_before, worst_after = worst_slices(slices)
    comparer = Comparer(bench, plan, audited)
    effects = comparer.effects()
    on_field = _judged("field", old, new, others.field)
    on_validation = _judged("validation", old, new, others.validation)
    on_test = _judged("test", old, new, test.images)
    columns = zip(known.factors, known.values([test.name(row) for row in range(len(test))]).T, strict=True)
    factors = list(filter(None, (factor_change(name, values, was, now, test.groups) for name, values in columns)))
    field = score_images(new, others.field, MOST_JUDGED) if others.field else None
    left = [one for one in audited.shortcuts if not _was_to_stay(one, plan)]
    remains = in_audit(audited, left, plan) + in_effects(effects, left) + in_factors(factors)
    remains += filter(None, [in_field(on_field or on_validation, on_test, field, now, old.classes)])
    before = Standing(accuracy=accuracy.before, worst_slice=worst_before, effect=_largest([e.before for e in effects]))
    after = Standing(accuracy=accuracy.after, worst_slice=worst_after, effect=_largest([e.after for e in effects]))
    moved = _as_remaining(new, [one for one in left if _has_moved(one, plan)])
    record = RepairRecord(
        helped=False,
        verdict="",
        original=str(old.path.resolve()),
        removed=plan.removed(old),
        before=before,
        after=after,
        accuracy=accuracy,
        mended=int((is_right & ~was_right).sum()),
        broken=int((was_right & ~is_right).sum()),
        slices=slices,
        effects=effects,
        moved=bool(moved),
        remaining=_as_remaining(new, audited.shortcuts),
        notes=[],
        changed=changed_images(test, now.predicted, old.classes),
        candidate=candidate,
        chosen_on=len(others.validation or ()),
        judged=[one for one in (on_field, on_validation, comparer.on_swapped(was, now), on_test) if one],
        factors=factors,
        remains=[one.what for one in remains],
        collect=remains[0].collect if remains else None,
        to_label=worth_labelling(field) if field and remains else [],
    )
    outcome, sentence = verdict(record, moved, len(old.classes))
    decided = {
        "helped": has_helped(record, outcome),
        "outcome": outcome,
        "verdict": sentence,
        "notes": notes(record, new.path),
    }
    return record.model_copy(update=decided)


def _members(bench: Bench, plan: Plan, known: Known) -> dict[str, Tensor]:
    """Which test images (N,) each group has."""
    test = bench.images.audited
    rows = grouped_rows(bench, plan, test, MOST_GROUPED)
    names = np.array(CueGroups(bench, plan, known, rows).names(rows >= 0))
    return {str(name): torch.isin(torch.arange(len(test)), rows[names == name]) for name in np.unique(names)}


def _both(old: Run, new: Run, images: ImageSet, most: int) -> tuple[Predictions, Predictions]:
    """Of the same images, which are a sample of a large set."""
    was = predictions_of(old, images, most)
    now = predictions_of(new, images, None if len(was) > most else most)
    return was, now[torch.searchsorted(now.indices, was.indices)]


def _judged(on: str, old: Run, new: Run, images: ImageSet | None) -> Judged | None:
    if images is None or not (is_labelled := images.samples.labels >= 0).any():
        return None
    images = images if is_labelled.all() else images.subset(np.flatnonzero(is_labelled))
    was, now = _both(old, new, images, MOST_JUDGED)
    groups = groups_at(images.groups, was.indices)
    return judge_answers(on, was.labels, TopAnswers.of(was), TopAnswers.of(now), groups, len(old.classes))


def _largest(figures: list[Figure | None]) -> Figure | None:
    return max(filter(None, figures), key=lambda figure: figure.value, default=None)


def _as_remaining(run: Run, findings: list[Finding]) -> list[Remaining]:
    return [
        Remaining(
            **dict(as_shortcut(run, one.cue)), class_name=one.class_name, effect=figure_of(one.found.effect, one.images)
        )
        for one in findings
        if one.found
    ]


def _was_to_stay(finding: Finding, plan: Plan) -> bool:
    """Whether the old run had it too, and the user chose to remove only others."""
    return any(finding.cue.is_same(one.cue) for one in plan.shortcuts) and not any(
        map(finding.cue.is_same, plan.tested)
    )


def _has_moved(finding: Finding, plan: Plan) -> bool:
    """Whether it is new, and as strong as any of the same kind that the old run had."""
    alike = [one for one in plan.shortcuts if one.kind == finding.kind]
    is_new = not any(finding.cue.is_same(one.cue) or one.cue.is_same(finding.cue) for one in alike)
    return bool(alike) and is_new and finding.size >= max(one.size for one in alike)
