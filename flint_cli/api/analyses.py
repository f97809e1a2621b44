"""The analyses of a finished run. `data` is the run's own unless a path, Dataset or DataLoader is given."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from flint_cli.api.arguments import Data, data_choice, images_of, listed, path_or_none, text_or_none
from flint_cli.data.inputs import ImageInput
from flint_cli.features import audit as audit_engine
from flint_cli.features import evaluate as evaluate_engine
from flint_cli.features import explain as explain_engine
from flint_cli.features import slices as slices_engine
from flint_cli.features.audit import AuditOutput
from flint_cli.features.evaluate import EvaluationOutput
from flint_cli.features.explain import (
    ExplanationOutput,
    Explanations,
    MasOutput,
    RelevanceOutput,
    TreeOutput,
    UnreadableOutput,
    explanation_output,
)
from flint_cli.features.fit import check_weights_current
from flint_cli.features.slices import SlicesOutput
from flint_cli.run.images import open_images
from flint_cli.run.run import Run
from flint_cli.support.sharing import on_rank_zero


def explain(
    run: Run,
    images: ImageInput | Iterable[ImageInput],
    *,
    top: int | None = 3,
    pictures: bool = True,
    maps: bool = False,
    invert: bool = False,
    against: str | None = None,
    of_class: str | None = None,
    object: int | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Explanations:
    """Explain files, folders, Pillow images, uint8 arrays, or floats (C, H, W) or (N, C, H, W) that the model takes.

    Each result is also the record that `flint explain --json` prints. Pictures and maps are saved in `out`.
    """
    inputs = [images] if isinstance(images, str | Path | Image.Image | np.ndarray | Tensor) else images
    options = explain_engine.ExplainOptions(top, pictures, maps, invert, against, of_class, object)
    return Explanations(explain_each(run, inputs, options, out, force))


def explain_each(
    run: Run,
    images: Iterable[ImageInput],
    options: explain_engine.ExplainOptions,
    out: str | Path | None,
    force: bool,
) -> Iterator[ExplanationOutput | UnreadableOutput]:
    """Save and yield each result as soon as it is ready, so that a pipe need not wait for the last image."""
    for found in explain_engine.explain(run, images, options):
        result = explanation_output(found)
        result.deliver(out, "explain", force)
        yield result


def evaluate(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    require: str | Sequence[str] = (),
    deletion_images: int | None = None,
    groups: str | Path | None = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
    force: bool = False,
) -> EvaluationOutput:
    """The measures. The result is also the object that `flint evaluate --json` prints, and is saved in `out`."""
    if require and not stored_weights:
        check_weights_current(run)
    images = images_of(run, data, split, skip_bad, "test")
    options = evaluate_engine.EvaluateOptions(listed(require), deletion_images, path_or_none(groups), split == "train")
    result = EvaluationOutput.of(evaluate_engine.evaluate(run, images, options))
    on_rank_zero(lambda: result.deliver(out, "evaluate", force))
    return result


def relevance(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    threshold: float | None = None,
    per_sample: bool = False,
    skip_bad: bool = False,
) -> RelevanceOutput:
    """Which attributes each class relies on."""
    choice = data_choice(run, data, split, skip_bad)
    images = None if choice.is_training_set and not per_sample else open_images(run, choice, "train")
    options = explain_engine.RelevanceOptions(threshold, per_sample)
    return RelevanceOutput.of(explain_engine.relevance(run, images, options))


def mas(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    classes: str | Sequence[str] = (),
    attributes: int | Sequence[int] = (),
    top: int = 3,
    skip_bad: bool = False,
) -> MasOutput:
    """The images that activate each attribute most, and where it fires."""
    options = explain_engine.MasOptions(listed(classes), listed(attributes), top)
    return MasOutput.of(explain_engine.mas(run, images_of(run, data, split, skip_bad, "train"), options))


def ampi(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    classes: str | Sequence[str] = (),
    attributes: int | Sequence[int] = (),
    top: int = 3,
    objective: str | None = None,
    steps: int | None = None,
    skip_bad: bool = False,
) -> MasOutput:
    """The same as `mas`, with each image redrawn to bring out its attribute."""
    options = explain_engine.AmpiOptions(listed(classes), listed(attributes), top, objective, steps)
    return MasOutput.of(explain_engine.ampi(run, images_of(run, data, split, skip_bad, "train"), options))


def audit(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    require: str | Sequence[str] = (),
    trials: int | None = None,
    pairs: bool = True,
    everything: bool = False,
    subject: str | Path | None = None,
    review: str | Path | None = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> AuditOutput:
    """Find shortcuts, and prove them on the classifier itself. `everything` is `--all`."""
    if require and not stored_weights:
        check_weights_current(run)
    options = audit_engine.AuditRequest(
        listed(require), trials, pairs, everything, text_or_none(subject), path_or_none(review)
    )
    return AuditOutput.of(audit_engine.audit(run, images_of(run, data, split, skip_bad, "test"), options))


def slices(run: Run, data: Data | None = None, *, split: str | None = None, skip_bad: bool = False) -> SlicesOutput:
    """Where the classifier fails, every mistake, and how the images differ from the training images."""
    images = images_of(run, data, split, skip_bad, "test")
    return SlicesOutput.of(slices_engine.slices(run, images, slices_engine.SlicesOptions()))


def tree(run: Run) -> TreeOutput:
    """The decision tree that stands in for the linear head."""
    return TreeOutput.of(explain_engine.tree(run))
