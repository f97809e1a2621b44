"""How well the interpreter speaks for the classifier on some images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from flint_cli.data.copies import copy_sets
from flint_cli.data.groups import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.data.sketches import sketch
from flint_cli.features.evaluate.data_shift import shift_behind
from flint_cli.features.evaluate.diagnosis import metric_warnings
from flint_cli.features.evaluate.gates import GROUP_MEASURES, WITH_GROUPS, check_measures
from flint_cli.features.evaluate.groups import Groups, measure_groups
from flint_cli.features.evaluate.metrics import Outcomes, agreement, all_measures
from flint_cli.features.evaluate.ranking import Ranked
from flint_cli.gates import Gate, GateResult, parse_gates
from flint_cli.run.cache import Cache, Provenance, provenance
from flint_cli.run.images import are_trained_on, own_split
from flint_cli.run.measures import Agreement, Measures
from flint_cli.run.predictions import MOST_IMAGES, Collector, Predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import fitted_predictions, keep_predictions, predictions_of, stored_predictions
from flint_cli.support.errors import InputError, listing
from flint_cli.support.records import Record
from flint_cli.support.sharing import on_rank_zero

# The measures that need no scores, and so no second pass over a part of the images.
FROM_ANSWERS = {*Agreement.model_fields, *GROUP_MEASURES, "balanced_accuracy", "recall", "precision"}


@dataclass(frozen=True)
class EvaluateOptions:
    """Gates leave out images that were trained on, unless the training split was asked for: `of_training`.

    With `reuse`, the figures come from the run's cache if they are there.
    """

    require: Sequence[str] = ()
    deletion_images: int | None = None
    groups: Path | None = None
    of_training: bool = False
    reuse: bool = False

    @property
    def gates(self) -> list[Gate]:
        return parse_gates(self.require, WITH_GROUPS)


class Disagreement(Record):
    """An image, at `index` of the set, to which g and f give different classes."""

    index: int
    image: str
    label: str | None
    predicted: str
    probability: float
    interpreter_predicted: str


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`disagreements` lists first those of which f is surest."""

    run: Run
    provenance: Provenance
    images: ImageSet
    measures: Measures
    outcomes: Outcomes
    disagreements: list[Disagreement]
    groups: Groups | None
    gates: list[GateResult]


def evaluate(run: Run, images: ImageSet, options: EvaluateOptions) -> Evaluation:
    gates = options.gates
    membership = read_groups(options.groups, images.samples) if options.groups else None
    labels = images.labels.cpu()
    unmeasured = measure_groups(membership, labels, labels) if membership else None
    for gate in gates:
        check_measures(gate, run.measures, unmeasured)  # An unknown name is refused before the work.
    seen = np.zeros(len(images), bool) if options.of_training else _trained_on(run, images)
    if gates and seen.all():
        raise InputError(
            f"All {len(images):,} of these images were trained on, chose the model, are copies of such images, share a "
            "group with one, or can no longer be told from them, so they cannot pass a gate. Gate on other images."
        )
    measures, outcomes = _measure(run, images, options)
    groups = measure_groups(membership, labels, outcomes.predicted, images.groups) if membership else None
    warnings = []
    # A check repeats the fit's own warning about its test images.
    if seen.any() and not (options.reuse and own_split(run, images) == "test"):
        warnings.append(
            f"{seen.sum():,} of these {len(images):,} images were trained on, chose the model, are copies of such "
            "images, or share a group with one, so the figures are too optimistic. Gates leave those images out."
        )
    if groups and (empty := [name for name, row in groups.per_group.items() if not row.images]):
        warnings.append(f"These groups have no labelled image, so they cannot be the worst: {listing(empty)}.")
    measures = measures.model_copy(update={"warnings": measures.warnings + warnings})
    results = [check_measures(gate, measures, groups, run.measures) for gate in gates]
    if gates and seen.any():
        note = f"without the {seen.sum():,} images that were trained on, chose the model, or leak from those"
        results = _gates_without(run, images, seen, note, membership, options)
    if gates and (repeats := _repeats(images) & ~seen).any():
        # Many copies of an easy image must not outweigh the rest, nor a failure on a copy go unseen.
        note = f"without {repeats.sum():,} repeats of an image"
        once = _gates_without(run, images, seen | repeats, note, membership, options)
        results = [
            single if every.met and not single.met else every for every, single in zip(results, once, strict=True)
        ]
    disagreements = find_disagreements(run, images, outcomes)
    return Evaluation(run, provenance(run, images), images, measures, outcomes, disagreements, groups, results)


def _gates_without(
    run: Run,
    images: ImageSet,
    left_out: np.ndarray,
    note: str,
    membership: list[str | None] | None,
    options: EvaluateOptions,
) -> list[GateResult]:
    """The gates on those of `images` that are not `left_out` (N,). A group that had only such images stays, empty."""
    is_kept = torch.from_numpy(~left_out)
    kept = images.subset(is_kept.nonzero()[:, 0].numpy())
    gates = options.gates
    if all(gate.measure in FROM_ANSWERS for gate in gates) and len(images) <= MOST_IMAGES:
        answers = replace(predictions_of(run, images)[is_kept], indices=torch.arange(len(kept)))
        measures, outcomes = _counted(run, kept, answers)
    else:
        deletion_images = options.deletion_images if _gates_deletion(options) else 0
        measures, outcomes = _measure(run, kept, replace(options, deletion_images=deletion_images))
    predicted = torch.zeros(len(images), dtype=torch.long).masked_scatter(is_kept, outcomes.predicted)
    labels = images.labels.cpu().masked_fill(~is_kept, -1)
    groups = measure_groups(membership, labels, predicted, images.groups) if membership else None
    results = [check_measures(gate, measures, groups, run.measures) for gate in gates]
    return [one.model_copy(update={"note": "; ".join(filter(None, [one.note, note]))}) for one in results]


def _repeats(images: ImageSet) -> np.ndarray:
    """Which images (N,) are a near copy of an earlier one with the same labels."""
    copies = on_rank_zero(lambda: copy_sets(sketch(images.samples, images.settings), images.digests))
    _, first = np.unique(np.column_stack([copies, images.samples.targets]), axis=0, return_index=True)
    return ~np.isin(np.arange(len(images)), first)


def current_evaluation(run: Run, images: ImageSet, require: Sequence[str] = ()) -> Evaluation:
    """The same, with no pass over images that the run has measured already."""
    return evaluate(run, images, EvaluateOptions(require, reuse=True))


def _measure(run: Run, images: ImageSet, options: EvaluateOptions) -> tuple[Measures, Outcomes]:
    if options.reuse and not _gates_deletion(options) and (fitted := _from_fit(run, images)):
        return fitted
    cache = Cache(run, "evaluation", images, options.deletion_images)
    if options.reuse and (entry := cache.read(Measures)):
        measures, outcomes = entry.record, Outcomes(**entry.tensors)
    else:
        collector = Collector(len(images), run.attribute_count, run.recipe.seed)
        measures, outcomes = all_measures(
            run.model, images, run.manifest, run.scan, run.tree, run.threshold, collector, options.deletion_images
        )
        keep_predictions(run, images, collector.predictions())
        cache.write(measures, asdict(outcomes))
    training = stored_predictions(run, run.manifest.data.fingerprints["train"])
    shift = training and shift_behind(training, predictions_of(run, images, MOST_IMAGES), run.classes, run.labels)
    return measures.model_copy(update={"warnings": metric_warnings(measures, shift or None)}), outcomes


def _from_fit(run: Run, images: ImageSet) -> tuple[Measures, Outcomes] | None:
    """What the fit measured of its test images. Their groups may have been edited since, so it is counted again."""
    found = fitted_predictions(run, images) if own_split(run, images) == "test" else None
    return _counted(run, images, found) if found and len(found) == len(images) else None


def _counted(run: Run, images: ImageSet, found: Predictions) -> tuple[Measures, Outcomes]:
    """The fit's measures, with all that follows from the answers counted on `images`."""
    by_tree = run.tree.predict(found.activations)
    outcomes = Outcomes(found.labels, found.predicted, found.interpreted, by_tree, found.probability)
    ranked = [Ranked(row.auc, row.average_precision, None) for row in run.measures.per_class.values()]
    counted = agreement(outcomes, run.classes, ranked, images.groups, found if found.has_several else None)
    return run.measures.model_copy(update=dict(counted)), outcomes


def _gates_deletion(options: EvaluateOptions) -> bool:
    """A fit under a budget measures deletion and removal on fewer images than a gate would."""
    return any(gate.measure.startswith(("deletion", "removal")) for gate in options.gates)


def _trained_on(run: Run, images: ImageSet) -> np.ndarray:
    """Which of `images` (N,) were trained on. If a hold-out can no longer be told from the rest, any may have been."""
    seen = are_trained_on(run, images)
    if seen is not None:
        return seen
    data = run.manifest.data
    return np.full(len(images), images.settings.path == data.source and data.held_out and not own_split(run, images))


def find_disagreements(run: Run, images: ImageSet, outcomes: Outcomes) -> list[Disagreement]:
    indices = (outcomes.predicted != outcomes.interpreted).nonzero()[:, 0]
    surest_first = indices[outcomes.probability[indices].argsort(descending=True, stable=True)]
    return [
        Disagreement(
            index=index,
            image=images.samples.name(index),
            label=run.class_name(int(outcomes.labels[index])),
            predicted=run.answers[int(outcomes.predicted[index])],
            probability=float(outcomes.probability[index]),
            interpreter_predicted=run.answers[int(outcomes.interpreted[index])],
        )
        for index in surest_first.tolist()
    ]
