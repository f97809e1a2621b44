"""Where the classifier fails: groups of images, each a class with attributes present or absent."""

from dataclasses import replace

from flint_cli.cues import Cues
from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import cues_of
from flint_cli.features.evaluate import shifts
from flint_cli.features.slices.mistakes import find_mistakes, mistakes_by_class
from flint_cli.features.slices.output import Slices
from flint_cli.features.slices.search import find_slices
from flint_cli.run.cache import provenance
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence, ScoredImages, score_images, training_predictions
from flint_cli.support.progress import log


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
