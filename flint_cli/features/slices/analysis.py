"""Where the classifier fails: groups of images, each a class with attributes present or absent."""

from dataclasses import replace

from flint_cli.cues import Cues
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment.judge import BACKGROUND
from flint_cli.features.audit import Audit, cues_of
from flint_cli.features.evaluate import Recall, failing_classes, other_failures, recall_words, recalls_of, shifts
from flint_cli.features.slices.mistakes import find_mistakes, mistakes_by_class
from flint_cli.features.slices.output import Slices
from flint_cli.features.slices.search import Slice, find_slices
from flint_cli.features.slices.words import slice_figures, slice_name, small_slice_note
from flint_cli.gates import Gate
from flint_cli.output.plain_words import rounded
from flint_cli.run.cache import provenance
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence, ScoredImages, score_images, training_predictions
from flint_cli.support.files import Json
from flint_cli.support.progress import log
from flint_cli.verdict import Analysis, Context, Doubt, Fact, Result

REVERSED = 0.1


def slices(run: Run, images: ImageSet, cues: Cues | None = None) -> Slices:
    """`cues` are an audit's, if one is at hand."""
    whole = score_images(run, images, most=None)
    predictions = whole.predictions.cases()
    scored = replace(whole, predictions=predictions)
    labelled = int((predictions.labels >= 0).sum())
    if not labelled:
        log.warning("These images have no labels, so there are no mistakes or slices to find.")
    mistakes = find_mistakes(run, scored)
    training = training_predictions(run)
    presence = Presence(training or whole.predictions)
    tiers = _conditions(run, scored, cues) if mistakes else [[]]
    found, small = find_slices(run.classes, scored, presence, tiers)
    present, firing = (presence.has_each(one) & ~run.scan.dead for one in (predictions, whole.predictions))
    members = whole.predictions.members(len(run.classes)).float()
    cells = (predictions.labels * len(run.answers) + predictions.predicted)[predictions.labels >= 0]
    return Slices(
        run=run,
        provenance=provenance(run, images),
        images=images,
        labelled=labelled,
        slices=[one.model_copy(update={"slice": number}) for number, (one, _) in enumerate(found, 1)],
        members=[predictions.indices[rows] for _, rows in found],
        mistakes=mistakes,
        confusion=cells.bincount(minlength=len(run.answers) ** 2).view(len(run.answers), -1),
        shifts=shifts(training, whole.predictions, run.classes) if training and scored.split != "train" else None,
        small=small,
        by_class=mistakes_by_class(mistakes, predictions, present, run.classes, [j for cue in tiers[0] for j in cue]),
        firing=members.T @ firing.float() / members.sum(0).clamp_min(1)[:, None],
    )


def _conditions(run: Run, scored: ScoredImages, known: Cues | None) -> list[list[list[int]]]:
    """The sets of attributes to slice by, in the order in which they are tried.

    Whole cues come first, or "on land" would fall apart into bamboo and forest. The subject's come last:
    "a dog without a dog's face" is nearly just the mistakes over again.
    """
    alive = [j for j in range(run.attribute_count) if not run.scan.dead[j]]
    if not run.model.has_maps:
        return [[[j] for j in alive]]
    known = known or cues_of(run, scored.images)
    # The place where a mark is missing can look like another class's background, and the first of equals wins.
    suspects = sorted((cue for cue in known.cues if cue.is_suspect), key=lambda cue: cue.kind != "mark")
    groups = list(map(list, dict.fromkeys(tuple(cue.attributes) for cue in suspects if cue.attributes)))
    subject = known.of_kind("object", "unknown")
    return [groups, [[j] for j in alive if j not in subject], [[j] for j in alive if j in subject]]


def analyse(context: Context, gates: list[Gate]) -> Result:
    run = context.run
    audit = context.results["audit"].detail
    evaluation = context.results["measures"].detail
    recalls = recalls_of(evaluation.measures if evaluation else run.measures)
    if context.images is None:
        keys: Json = {"slices": [], "small_slices": [], "mistakes": None}
        return Result(facts=[worst_fact(run, recalls, None, audit)], keys=keys)
    found = slices(run, context.images, audit.cues if audit else None)
    return Result(
        doubts=[_doubt(run, one, audit) for one in found.slices if audit and _fails_with_a_cue(one, audit)][:1],
        facts=[worst_fact(run, recalls, found, audit), *_reversal(found)],
        keys={
            "slices": found.rows(),
            "small_slices": found.small_rows(),
            "mistakes": len(found.mistakes) if found.labelled else None,
        },
        write=lambda folder: found.write(folder / "slices"),
        detail=found,
    )


def _fails_with_a_cue(found: Slice, audit: Audit) -> bool:
    """Whether it is surely worse than the rest of its class, and is set apart by a mark or a background alone."""
    accepted = {attribute for finding in audit.accepted for attribute in finding.attributes}
    # Without a known subject, an attribute that lies near the edge need not be on a background.
    around = audit.cues.of_kind("context") if audit.subject and audit.subject.established else []
    suspects = {*audit.cues.of_kind("mark"), *around} - accepted
    is_worse = found.confirmation.interval[1] < found.rest_accuracy - BACKGROUND.effect
    return is_worse and suspects.issuperset(found.attributes)


def _doubt(run: Run, found: Slice, audit: Audit) -> Doubt:
    figures = f"{rounded(found.accuracy)} of {slice_name(run, found, audit)}, against {rounded(found.rest_accuracy)}"
    problem = f"the classifier is right on only {figures} in the rest of that class"
    step = "Look at those mistakes in the report, and add such images to the training set."
    return Doubt(cause="slice", problem=problem, step=step, kinds=["context"])


def _reversal(found: Slices) -> list[Fact]:
    """An attribute that went with a class in training, and by these images' labels goes with the others."""
    shift = next((shift for shift in found.shifts or [] if found.labelled and shift.correlation < -REVERSED), None)
    if shift is None:
        return []
    detail = shift.sentence(f"Attribute {found.run.label(shift.attribute)}")
    return [Fact("Are these images like the training images?", "No, a cue has changed sides", detail, "bad")]


def worst_fact(run: Run, recalls: list[Recall], found: Slices | None, audit: Audit | None) -> Fact:
    """A failing class comes first. Otherwise it is the worst slice or class, whichever is lower."""
    question = "Where is it worst?"
    if not recalls:
        return Fact(question, "Not measured", "That needs labels too.")
    first = found.slices[0] if found and found.slices else None
    small = small_slice_note(found.small) if found else ""
    if failing := failing_classes(recalls):
        worse = ""
        if first and first.accuracy < failing[0].recall:
            worse = f"Worse still are {slice_name(run, first, audit)}: {rounded(first.accuracy)} of {first.images:,}."
        detail = _joined(f"It is right on {recall_words(failing[0])}.", other_failures(failing), worse, small)
        return Fact(question, failing[0].class_name, detail, "bad")
    weakest = min(recalls, key=lambda row: row.recall)
    if weakest.recall == 1:
        return Fact(question, "Nowhere", "It made no mistake on these images.")
    if first and first.accuracy < weakest.recall:
        detail = _joined(slice_figures(first), f"Its lowest recall is {recall_words(weakest)}.", small)
        return Fact(question, slice_name(run, first, audit), detail, "doubt")
    return Fact(question, weakest.class_name, _joined(f"It is right on {recall_words(weakest)}.", small))


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


ANALYSIS = Analysis("slices", analyse, order=30)
