"""What a repair did, measured on the test images."""

from flint_cli.engine.audit import Audit
from flint_cli.engine.changes import changed_images, paired_change, slice_changes, worst_slices
from flint_cli.engine.concepts import Concept
from flint_cli.engine.pool import Pool
from flint_cli.engine.repair.plan import Plan, concept_words
from flint_cli.engine.repair.verdict import notes, verdict
from flint_cli.engine.transplants import Experiment
from flint_cli.run.repair import EffectChange, Figure, Remaining, RepairRecord, Shortcut, Standing
from flint_cli.run.results import readout_of
from flint_cli.run.run import Run
from flint_cli.support.progress import track
from flint_cli.training.repair.located import Located


def check(old: Run, plan: Plan, training: Pool, test: Pool, located: Located, audited: Audit) -> RepairRecord:
    """`located` is `test` in groups, and `audited` the audit of the new run."""
    new = audited.run
    readout = test.readout
    predicted = readout_of(new, test.images).predicted[readout.indices]
    was_right = readout.predicted == readout.labels
    is_right = predicted == readout.labels
    accuracy = paired_change(was_right, is_right)
    members = {name: located.groups == number for number, name in enumerate(located.group_names)}
    slices = slice_changes(members, was_right, is_right)
    worst_before, worst_after = worst_slices(slices)
    tested = track(plan.tested, "Measuring effects", len(plan.tested))
    effects = [_effect(old, new, concept, plan, training, test) for concept in tested]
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


def _effect(old: Run, new: Run, concept: Concept, plan: Plan, training: Pool, test: Pool) -> EffectChange:
    """The audit's experiment, with the same trials for both classifiers. Its hosts are never training images."""
    if concept.seen:
        # Those rows are of the audit's images. A look takes nothing from its donor, so any image will do.
        concept = concept.model_copy(update={"seen": [0]})
    experiment = Experiment(concept, plan.concepts, [test, training])
    if experiment.target is not test:
        experiment = Experiment(concept, plan.concepts, [test])
    # A host that truly is of the class would count against a classifier that now gets it right.
    experiment.hosts = experiment.hosts[test.readout.labels[experiment.hosts] != concept.class_index]
    unmeasured = EffectChange(
        name=concept_words(old, concept),
        kind=concept.kind,
        attributes=concept.attributes,
        class_name=old.classes[concept.class_index],
    )
    trials = min(experiment.most, 200 if old.manifest.has_small_images else 96)
    if not trials:
        return unmeasured
    answers = [experiment.answers(run.model.predictor, 0, trials) for run in (old, new)]
    effect = paired_change(*(one.changed.argmax(1) == concept.class_index for one in answers))
    control = paired_change(*(one.control.argmax(1) == concept.class_index for one in answers))
    figures = {"before": effect.before, "after": effect.after, "interval": effect.interval, "control": control}
    return unmeasured.model_copy(update=figures)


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
    return strongest is not None and found.effect.value >= strongest.interval[0]
