"""How well the interpreter speaks for the classifier on some images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flint_cli.data.groups import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.features.evaluate.data_shift import shift_behind
from flint_cli.features.evaluate.diagnosis import metric_warnings
from flint_cli.features.evaluate.gates import check_measures
from flint_cli.features.evaluate.groups import Groups, measure_groups
from flint_cli.features.evaluate.metrics import Outcomes, all_measures
from flint_cli.gates import Gate, GateResult
from flint_cli.run.images import count_trained_on, own_split
from flint_cli.run.measures import Measures
from flint_cli.run.predictions import Collector
from flint_cli.run.results import Provenance, provenance, stored_predictions
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError, listing
from flint_cli.support.records import Record


@dataclass(frozen=True)
class EvaluateOptions:
    require: Sequence[str] = ()
    deletion_images: int | None = None
    groups: Path | None = None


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
    gates = [Gate.parse(text) for text in options.require]
    membership = read_groups(options.groups, images.samples) if options.groups else None
    labels = images.labels.cpu()
    unmeasured = measure_groups(membership, labels, labels) if membership else None
    for gate in gates:
        check_measures(gate, run.measures, unmeasured)  # An unknown name is refused before the work.
    mixed = _trained_on_warning(run, images)
    if mixed and gates and run.manifest.data.held_out:
        raise InputError(f"{mixed} Gate on other images, or train again.")
    measures, outcomes = _measure(run, images, options)
    warnings = [mixed] if mixed else []
    if left_out := len(images) - measures.images:
        warnings.append(f"{left_out:,} of the images are left out, as the model's outputs for them are not finite.")
    groups = (
        measure_groups(membership, labels.where(outcomes.probability.isfinite(), -1), outcomes.predicted)
        if membership
        else None
    )
    if groups and (empty := [name for name, row in groups.per_group.items() if not row.images]):
        warnings.append(f"These groups have no labelled image, so they cannot be the worst: {listing(empty)}.")
    measures = measures.model_copy(update={"warnings": measures.warnings + warnings})
    results = [check_measures(gate, measures, groups) for gate in gates]
    return Evaluation(
        run, provenance(run, images), images, measures, outcomes, _disagreements(run, images, outcomes), groups, results
    )


def stored_evaluation(run: Run, images: ImageSet, require: Sequence[str] = ()) -> Evaluation | None:
    """What the run measured when it was fitted, if `images` are those and its weights are the same."""
    predictions = stored_predictions(run, images.fingerprint)
    if (
        own_split(run, images) != "test"
        or predictions is None
        or len(predictions) < len(images)
        or run.measures.is_outdated
    ):
        return None
    by_tree = run.tree.predict(predictions.activations)
    outcomes = Outcomes(
        predictions.labels, predictions.predicted, predictions.interpreted, by_tree, predictions.probability
    )
    disagreements = _disagreements(run, images, outcomes)
    results = [check_measures(Gate.parse(text), run.measures) for text in require]
    return Evaluation(run, provenance(run, images), images, run.measures, outcomes, disagreements, None, results)


def _measure(run: Run, images: ImageSet, options: EvaluateOptions) -> tuple[Measures, Outcomes]:
    collector = Collector(len(images), run.attribute_count, run.recipe.seed)
    measures, outcomes = all_measures(
        run.model, images, run.manifest, run.scan, run.tree, run.threshold, collector, options.deletion_images
    )
    predictions = collector.predictions()
    run.cached_predictions[images.fingerprint] = predictions
    training = stored_predictions(run, run.manifest.data.fingerprints["train"])
    shift = shift_behind(training, predictions, run.classes, run.labels) if training else None
    return measures.model_copy(update={"warnings": metric_warnings(measures, shift)}), outcomes


def _trained_on_warning(run: Run, images: ImageSet) -> str | None:
    """The run's own splits need none: the training split is measured only by those who ask for it."""
    if own_split(run, images):
        return None
    count = count_trained_on(run, images)
    if count:
        return f"{count:,} of these {len(images):,} images were trained on, so the figures are too optimistic."
    if count is None and images.settings.path == run.manifest.data.source and run.manifest.data.held_out:
        return "The data have changed, so the held-out images can no longer be told from those that were trained on."
    return None


def _disagreements(run: Run, images: ImageSet, outcomes: Outcomes) -> list[Disagreement]:
    indices = ((outcomes.predicted != outcomes.interpreted) & outcomes.probability.isfinite()).nonzero()[:, 0]
    surest_first = indices[outcomes.probability[indices].argsort(descending=True, stable=True)]
    return [
        Disagreement(
            index=index,
            image=images.samples.name(index),
            label=run.class_name(int(outcomes.labels[index])),
            predicted=run.classes[int(outcomes.predicted[index])],
            probability=float(outcomes.probability[index]),
            interpreter_predicted=run.classes[int(outcomes.interpreted[index])],
        )
        for index in surest_first.tolist()
    ]
