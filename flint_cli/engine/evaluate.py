"""How well the interpreter speaks for the classifier on some images."""

from collections.abc import Sequence
from dataclasses import dataclass

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.diagnosis import metric_warnings
from flint_cli.engine.gates import Gate, GateResult, check_measures
from flint_cli.engine.metrics import Outcomes, all_measures
from flint_cli.engine.shift import shift_behind
from flint_cli.run.images import count_trained_on, own_split
from flint_cli.run.measures import Measures
from flint_cli.run.readout import Collector, kept_images
from flint_cli.run.results import stored_readout
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.records import Record


@dataclass(frozen=True)
class EvaluateOptions:
    require: Sequence[str] = ()
    deletion_images: int | None = None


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
    images: ImageSet
    measures: Measures
    outcomes: Outcomes
    disagreements: list[Disagreement]
    gates: list[GateResult]


def evaluate(run: Run, images: ImageSet, options: EvaluateOptions) -> Evaluation:
    gates = [Gate.parse(text) for text in options.require]
    for gate in gates:
        check_measures(gate, run.measures)  # An unknown name is refused before the work.
    mixed = _trained_on_warning(run, images)
    if mixed and gates and run.manifest.data.held_out:
        raise InputError(f"{mixed} Gate on other images, or train again.")
    collector = Collector(images.labels, kept_images(len(images), run.attribute_count, run.recipe.seed))
    measures, outcomes = all_measures(
        run.model, images, run.manifest, run.scan, run.tree, run.threshold, collector, options.deletion_images
    )
    readout = run.readouts[images.fingerprint] = collector.readout()
    training = stored_readout(run, run.manifest.data.fingerprints["train"])
    warnings = metric_warnings(measures, training and shift_behind(training, readout, run.classes, run.labels))
    measures = measures.model_copy(update={"warnings": [*warnings, mixed] if mixed else warnings})
    results = [check_measures(gate, measures) for gate in gates]
    return Evaluation(run, images, measures, outcomes, _disagreements(run, images, outcomes), results)


def _trained_on_warning(run: Run, images: ImageSet) -> str | None:
    """The run's own splits need none: the training split is measured only by those who ask for it."""
    if own_split(run, images):
        return None
    count = count_trained_on(run, images)
    if count:
        return f"{count:,} of these {len(images):,} images were trained on, so the figures flatter the interpreter."
    if count is None and images.settings.path == run.manifest.data.source and run.manifest.data.held_out:
        return "The data have changed, so the held-out images can no longer be told from those that were trained on."
    return None


def _disagreements(run: Run, images: ImageSet, outcomes: Outcomes) -> list[Disagreement]:
    indices = (outcomes.predicted != outcomes.interpreted).nonzero()[:, 0]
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
