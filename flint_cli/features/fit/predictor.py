"""From a loaded classifier to a predictor: a first pass shows its task and how to read its scores."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from flint_cli.classifiers.answers import check_repeatable
from flint_cli.classifiers.linear_head import POOLED_KEYS, Headed, with_head
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.scores import Scores, check_not_regression, entries_of, find_scores, task_of
from flint_cli.classifiers.source import Classifier
from flint_cli.classifiers.tasks import LOCATING
from flint_cli.config.paths import kind_of
from flint_cli.data.samples import Source
from flint_cli.features.fit.class_names import fitting_classes
from flint_cli.features.fit.classifier import build_for_data, first_pass
from flint_cli.features.fit.earlier_run import EarlierClassifier
from flint_cli.features.fit.images import FitImages, list_images
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.linear_probe import probe_head
from flint_cli.features.fit.preflight.layouts import possible_scores, proven_scores
from flint_cli.features.fit.tasks import adopt_task
from flint_cli.support.devices import halving
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.progress import log

PROBE_IMAGES = 13
REPEATED_IMAGES = 6
REGRESSION_IMAGES = 100
# An embedding has at least so many values for each class.
EMBEDDING_WIDTH = 8


@dataclass(frozen=True)
class _FirstPass:
    """The model's `output` for `pixels` (N, C, H, W), and those (N, width) of its `dense` layers."""

    predictor: Predictor
    pixels: Tensor
    output: Any
    dense: list[Tensor]

    @property
    def count(self) -> int:
        return len(self.pixels)


def prepare(
    job: Job, classifier: Classifier, source: Source, device: torch.device
) -> tuple[Classifier, Predictor, FitImages]:
    """The predictor knows how to read its scores, but has no taps yet. A bare backbone gains a linear probe."""
    images = list_images(job, classifier, source, device)
    first = _first_pass(job, classifier, images)
    settings = job.recipe.model
    if job.posthoc and _gives_embeddings(job, classifier, first, len(images.classes)):
        return prepare(job, with_head(replace(classifier, headless=True), settings, None), source, device)
    if isinstance(classifier.net, Headed) and classifier.net.head is None:
        head = probe_head(job, first.predictor, images.train, images.classes)
        logits = classifier.net.set_head(head).to(device)(first.output).detach()
        first = replace(first, output=logits, dense=[logits])
    shown = task_of(first.output, first.count, settings, first.dense) if job.posthoc else None
    # Labels cannot tell a multi-label classifier from a detector.
    if shown and shown != settings.task and settings.task in (None, "multi-label"):
        settings.task = None
        adopt_task(job.recipe, shown, job.posthoc)
        return prepare(job, classifier, source, device)
    predictor = first.predictor
    predictor.scores = _scores(job, classifier, images, first)
    check_repeatable(predictor, first.pixels[:REPEATED_IMAGES])
    outputs = predictor.scores.logits(first.output, first.count).shape[1]
    if not images.classes and settings.has_several_answers:
        job.recipe.data.classes = fitting_classes([], outputs)
        images = list_images(job, classifier, source, device)
    images = replace(images, classes=fitting_classes(images.classes, outputs))
    _set_thresholds(job, predictor, images.classes)
    return classifier, predictor, images


def _gives_embeddings(job: Job, classifier: Classifier, first: _FirstPass, classes: int) -> bool:
    """For a model whose source cannot say: by its outputs' names, or by a wide one that no dense layer makes."""
    settings = job.recipe.model
    is_stated = settings.key or settings.class_map or settings.output is not None or settings.scores != "auto"
    if is_stated or isinstance(classifier.net, Headed) or kind_of(classifier.name) in ("hub", "built-in"):
        return False
    entries = entries_of(first.output)
    if "logits" not in entries and entries.keys() & {*POOLED_KEYS, "last_hidden_state"}:
        return True
    # An ONNX graph shows no dense layers.
    if len(entries) != 1 or classifier.name.lower().endswith(".onnx"):
        return False
    (output,) = entries.values()
    is_wide = output.ndim == 2 and classes > 1 and output.shape[1] >= EMBEDDING_WIDTH * classes
    makers = [layer for layer in first.predictor.net.modules() if list(layer.parameters(recurse=False))]
    ends_in_scores = bool(makers) and isinstance(makers[-1], torch.nn.Conv2d) and makers[-1].kernel_size == (1, 1)
    return is_wide and not ends_in_scores and all(dense.shape != output.shape for dense in first.dense)


def _first_pass(job: Job, classifier: Classifier, images: FitImages) -> _FirstPass:
    settings = job.recipe.model
    net = classifier.net
    if net is None:
        if not images.classes:
            raise InputError("A built-in model needs its classes. Name them with --classes.")
        net = build_for_data(job.recipe, images.train.preprocessing, len(images.classes))
    elif not job.posthoc and classifier.new_head and not settings.class_map:
        classifier.new_head(net, len(images.classes))
    probe = images.train.probe(min(PROBE_IMAGES, max(images.train.batch_size, 2)))
    preprocessing = images.train.preprocessing
    first, count = halving(lambda count: first_pass(net, preprocessing, probe[:count]), len(probe))
    predictor, output, dense = first
    predictor.batch_limit = count if count < len(probe) else images.train.batch_size
    return _FirstPass(predictor, probe[:count], output, dense)


def _scores(job: Job, classifier: Classifier, images: FitImages, first: _FirstPass) -> Scores:
    settings = job.recipe.model
    has_new_head = settings.head or (not job.posthoc and classifier.new_head is not None)
    keeps_outputs = settings.output is None and not settings.class_map and not has_new_head
    if isinstance(classifier, EarlierClassifier) and keeps_outputs:
        return classifier.manifest.model.scores
    if settings.task in LOCATING:
        rivals = possible_scores(first.output, settings, classifier, images.classes, images.train.preprocessing.size)
        return proven_scores(rivals, first.predictor, images.train)
    scores = find_scores(first.output, first.count, settings, first.dense)
    if job.posthoc and keeps_outputs and settings.scores == "auto" and not settings.task and scores.form == "logits":
        _check_task(first.predictor, scores, scores.read(first.output, first.count).shape[1], images)
    return scores


@torch.no_grad()
def _check_task(predictor: Predictor, scores: Scores, outputs: int, images: FitImages) -> None:
    """Stop for a regressor, or a table of independent labels. A softmax ignores an offset, so signs tell nothing."""
    if outputs == 1:
        predictor.scores = scores
        batches = images.train.probe(REGRESSION_IMAGES).split(images.train.batch_size)
        check_not_regression(torch.cat([predictor.logits(batch)[:, 1] for batch in batches]))
    elif outputs == len(images.source.flags):
        raise InputError(
            f"The table has a column of 0 and 1 for each of the model's {outputs} outputs. A multi-label model must "
            "not be read through a softmax. Pass --set model.task=multi-label or, if each image has one class after "
            "all, --set model.scores=logits."
        )


def _set_thresholds(job: Job, predictor: Predictor, classes: list[str]) -> None:
    """A classifier that comes from an earlier run keeps that run's, unless the recipe has its own or it is trained."""
    given = job.recipe.model.thresholds
    if unknown := [name for name in given or () if name not in classes]:
        raise InputError(f"model.thresholds: there is no class '{unknown[0]}'. {suggestion(unknown[0], classes)}")
    if given is not None or not job.posthoc:
        thresholds = {classes.index(name): threshold for name, threshold in (given or {}).items()}
        predictor.scores = replace(predictor.scores, thresholds=thresholds or None)
    for c, threshold in (predictor.scores.thresholds or {}).items():
        log.info(f"The answer is {classes[c]} where its probability is over {threshold:g}.")
