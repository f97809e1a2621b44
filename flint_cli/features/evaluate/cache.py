"""The measures of a set of images, from the run if they are current, and else computed and cached there."""

from dataclasses import asdict, fields

from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.features.evaluate.evaluation import (
    EvaluateOptions,
    Evaluation,
    evaluate,
    find_disagreements,
    stored_evaluation,
)
from flint_cli.features.evaluate.metrics import Outcomes
from flint_cli.run.measures import Measures
from flint_cli.run.predictions import Predictions
from flint_cli.run.results import as_tensor, from_tensor, provenance, read_cached, try_to_cache, write_cached
from flint_cli.run.run import Run
from flint_cli.support.records import Record

EVALUATION = "report/evaluation.safetensors"
# How the file names its tensors.
PREFIXES: dict[type, str] = {Outcomes: "Outcomes", Predictions: "Readout"}


class _Figures(Record):
    measures: Measures


def current_evaluation(run: Run, images: ImageSet) -> Evaluation:
    if stored := stored_evaluation(run, images) or _cached_evaluation(run, images):
        return stored
    found = evaluate(run, images, EvaluateOptions())
    tensors = {"figures": as_tensor(_Figures(measures=found.measures))}
    for part in (found.outcomes, run.cached_predictions[images.fingerprint]):
        tensors |= {f"{PREFIXES[type(part)]}.{name}": tensor for name, tensor in asdict(part).items()}
    try_to_cache(lambda: write_cached(run.path / EVALUATION, found.provenance, tensors))
    return found


def _cached_evaluation(run: Run, images: ImageSet) -> Evaluation | None:
    source = provenance(run, images)
    tensors = read_cached(run, EVALUATION, source)
    if not tensors:
        return None

    def columns(kind: type[Outcomes | Predictions]) -> list[Tensor]:
        return [tensors[key] for field in fields(kind) if (key := f"{PREFIXES[kind]}.{field.name}") in tensors]

    run.cached_predictions.setdefault(images.fingerprint, Predictions(*columns(Predictions)))
    figures = from_tensor(_Figures, tensors["figures"])
    if figures.measures.is_outdated:
        return None
    outcomes = Outcomes(*columns(Outcomes))
    return Evaluation(
        run, source, images, figures.measures, outcomes, find_disagreements(run, images, outcomes), None, []
    )
