"""Everything that a run's report shows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.audit import Audit, AuditOptions, audit
from flint_cli.engine.evaluate import EvaluateOptions, Evaluation, evaluate
from flint_cli.engine.illustrations import Sample, example_samples
from flint_cli.interpreter.local import Interpretation, interpret
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

# Beyond this many attributes, pictures and trials are fewer and smaller, to keep the file and the wait small.
MANY_ATTRIBUTES = 100
MAX_EXPLANATIONS = 12


@dataclass(frozen=True)
class ReportOptions:
    """Results that are at hand already, so that they are not computed again."""

    evaluation: Evaluation | None = None
    audit: Audit | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Without images there is no `evaluation` or `audit`. `explanations` pairs test pixels (C, H, W) with theirs."""

    run: Run
    evaluation: Evaluation | None
    audit: Audit | None
    explanations: list[tuple[Tensor, Interpretation]]
    examples: dict[int, list[Sample]]


def report(run: Run, images: ImageSet | None, options: ReportOptions) -> Report:
    many = run.attribute_count > MANY_ATTRIBUTES
    evaluation = options.evaluation
    audited = options.audit
    if images is not None and evaluation is None:
        evaluation = evaluate(run, images, EvaluateOptions())
    if images is not None and audited is None and run.model.has_maps:
        audited = audit(run, images, AuditOptions(trials=8 if many else None))
    explanations = _explanations(evaluation) if evaluation and run.recipe.thumbnails else []
    examples = example_samples(run, list(range(run.attribute_count)), amplified=1 if many else 3)
    return Report(run, evaluation, audited, explanations, examples)


def images_if_at_hand(run: Run, choice: DataChoice) -> ImageSet | None:
    """A report can do without the run's own data, but not without data that were asked for."""
    try:
        return open_images(run, choice, "test")
    except InputError as error:
        if choice.data:
            raise
        log.warning(f"{error} The report goes without the audit and test images.")
        return None


def _explanations(evaluation: Evaluation) -> list[tuple[Tensor, Interpretation]]:
    """A seeded image of each class, or of a seeded dozen of them."""
    images = evaluation.images
    first: dict[int, int] = {}
    for index in torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).tolist()[:5000]:
        first.setdefault(int(evaluation.outcomes.predicted[index]), index)
    chosen = sorted(list(first.items())[:MAX_EXPLANATIONS])
    pixels = images.pixels(torch.tensor([index for _, index in chosen]))
    return list(zip(pixels, interpret(evaluation.run.model, pixels), strict=True))
