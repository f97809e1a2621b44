"""What a repair did, measured on the test images."""

import torch

from flint_cli.experiment import ERROR_RATE, Estimate, Experiment, mean_estimate, planned_sizes
from flint_cli.experiment.changes import changed_images, paired_change, slice_changes, worst_slices
from flint_cli.features.audit import Audit, AuditImages, Concept, Designer, find_subject
from flint_cli.features.repair.plan import Plan, concept_words
from flint_cli.features.repair.tuning.located import Located
from flint_cli.features.repair.verdict import notes, verdict
from flint_cli.run.repair import Change, EffectChange, Figure, Remaining, RepairRecord, Shortcut, Standing
from flint_cli.run.results import predictions_of
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.progress import track


def check(
    old: Run, plan: Plan, training: ScoredImages, test: ScoredImages, located: Located, audited: Audit
) -> RepairRecord:
    """`located` is `test` in groups, and `audited` the audit of the new run."""
    new = audited.run
    predictions = test.predictions
    predicted = predictions_of(new, test.images).predicted[predictions.indices]
    was_right = predictions.predicted == predictions.labels
    is_right = predicted == predictions.labels
    accuracy = paired_change(was_right, is_right)
    members = {name: located.groups == number for number, name in enumerate(located.group_names)}
    slices = slice_changes(members, was_right, is_right)
    worst_before, worst_after = worst_slices(slices)
    tested = track(plan.tested, "Measuring effects", len(plan.tested))
    effects = list(map(_Comparer(old, new, plan, training, test).effect, tested))
    before = Standing(accuracy=accuracy.before, worst_slice=worst_before, effect=_largest([e.before for e in effects]))
    after = Standing(accuracy=accuracy.after, worst_slice=worst_after, effect=_largest([e.after for e in effects]))
    remaining = _remaining(audited)
    moved = [found for found in remaining if _has_moved(found, effects, plan)]
    helped, sentence = verdict(before, after, slices, effects, moved, len(old.classes))
    return RepairRecord(
        helped=helped,
        verdict=sentence,
        original=str(old.path.resolve()),
        removed=[Shortcut(name=one.name, kind=one.kind, attributes=one.attributes) for one in plan.targets],
        before=before,
        after=after,
        accuracy=accuracy,
        mended=int((is_right & ~was_right).sum()),
        broken=int((was_right & ~is_right).sum()),
        slices=slices,
        effects=effects,
        moved=bool(moved),
        remaining=remaining,
        notes=notes(accuracy, effects, remaining),
        changed=changed_images(test, predicted, old.classes),
    )


class _Comparer:
    """The audit's experiments, with the same trials for both classifiers. Their hosts are never training images."""

    def __init__(self, old: Run, new: Run, plan: Plan, training: ScoredImages, test: ScoredImages):
        self.old = old
        images = AuditImages([test, training])
        subject = find_subject(old, images, plan.subject, download=False)
        self.designer = Designer(images, subject, torch.arange(len(images)) < len(test))
        self.classifiers = [run.model.predictor.logits for run in (old, new)]
        self.gaps = [images.gaps(classify) for classify in self.classifiers]
        # Each effect and each shift is one more chance to seem to have helped.
        self.alpha = ERROR_RATE / max(2 * len(plan.tested), 1)

    def effect(self, concept: Concept) -> EffectChange:
        c = concept.class_index
        change = EffectChange(
            name=concept_words(self.old, concept),
            kind=concept.kind,
            attributes=concept.attributes,
            class_name=self.old.classes[c],
        )
        edit = self.designer.design(concept).edit
        sizes = planned_sizes(len(edit), 200 if self.old.manifest.has_small_images else 96)
        before, after = (Experiment(classify, edit, sizes).run() for classify in self.classifiers)
        old, new = (one.measure(c, gaps.get(c)) for one, gaps in zip((before, after), self.gaps, strict=True))
        if old is None or new is None:
            return change
        donors = edit.donors[: len(before)]
        figures = {
            "before": _figure(old.effect, old.images),
            "after": _figure(new.effect, new.images),
            "interval": mean_estimate(after.leads(c) - before.leads(c), self.alpha, donors).clipped().interval,
            "control": paired_change(*(one.control.argmax(1) == c for one in (before, after))),
        }
        if old.shift and new.shift:
            moved = after.gains(c) / self.gaps[1][c].value - before.gains(c) / self.gaps[0][c].value
            found = mean_estimate(moved.nan_to_num(0), self.alpha, donors)
            shifts = {"before": _figure(old.shift, old.images), "after": _figure(new.shift, new.images)}
            figures["shift"] = Change(**shifts, change=found.value, interval=found.interval)
        return change.model_copy(update=figures)


def _figure(found: Estimate, images: int) -> Figure:
    return Figure(value=found.value, interval=found.interval, images=images)


def _largest(figures: list[Figure | None]) -> Figure | None:
    return max(filter(None, figures), key=lambda figure: figure.value, default=None)


def _remaining(audited: Audit) -> list[Remaining]:
    return [
        Remaining(
            name=concept_words(audited.run, audited.concept(finding)),
            kind=finding.kind,
            attributes=finding.attributes,
            class_name=finding.class_name,
            effect=Figure(value=finding.effect, interval=finding.interval, images=finding.images),
        )
        for finding in audited.shortcuts
        if finding.effect is not None and finding.interval
    ]


def _has_moved(found: Remaining, effects: list[EffectChange], plan: Plan) -> bool:
    """Whether it is of the class and kind of one that was to go, and about as strong as that was."""
    if any((kept.class_name, kept.kind) == (found.class_name, found.kind) for kept in plan.kept):
        return False
    alike = [effect for effect in effects if (effect.class_name, effect.kind) == (found.class_name, found.kind)]
    strongest = _largest([effect.before for effect in alike])
    # An effect that was never above 0 is matched by any, so there the shift decides.
    is_as_strong = strongest is not None and found.effect.value >= strongest.interval[0]
    return is_as_strong and not any(effect.shift and effect.shift.fell for effect in alike)
