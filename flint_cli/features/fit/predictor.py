"""From a loaded classifier to a predictor: a first pass shows its task and how to read its scores."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from flint_cli.classifiers.answers import check_repeatable
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.scores import (
    check_not_multi_label,
    check_not_regression,
    find_scores,
    located_scores,
    task_of,
)
from flint_cli.classifiers.source import Classifier
from flint_cli.classifiers.tasks import TASKS
from flint_cli.classifiers.thresholds import by_index
from flint_cli.config.model_names import kind_of
from flint_cli.data.samples import Source
from flint_cli.features.fit.class_names import fitting_classes
from flint_cli.features.fit.classifier import (
    build_for_data,
    first_pass,
)
from flint_cli.features.fit.earlier_run import EarlierClassifier
from flint_cli.features.fit.images import FitImages, list_images
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.tasks import adopt_task
from flint_cli.support.devices import halving
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

PROBE_IMAGES = 13
REPEATED_IMAGES = 6
REGRESSION_IMAGES = 100
MULTI_LABEL_IMAGES = 32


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


def prepare(job: Job, classifier: Classifier, source: Source, device: torch.device) -> tuple[Predictor, FitImages]:
    images = list_images(job, classifier, source, device)
    first = _first_pass(job, classifier, images)
    settings = job.recipe.model
    shown = task_of(first.output, first.count, settings, first.dense) if job.posthoc else None
    # Labels cannot tell a multi-label classifier from a detector.
    if shown and shown != settings.task and settings.task in (None, "multi-label"):
        settings.task = None
        adopt_task(job.recipe, shown, job.posthoc)
        return prepare(job, classifier, source, device)
    predictor, outputs = _make_predictor(job, classifier, images, first)
    if not images.classes and settings.has_several_answers:
        job.recipe.data.classes = fitting_classes([], outputs)
        images = list_images(job, classifier, source, device)
    images = replace(images, classes=fitting_classes(images.classes, outputs))
    _set_thresholds(job, predictor, images.classes)
    return predictor, images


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


def _make_predictor(job: Job, classifier: Classifier, images: FitImages, first: _FirstPass) -> tuple[Predictor, int]:
    """The predictor, which knows how to read its scores but has no taps yet, and the number of its classes."""
    settings = job.recipe.model
    predictor, output, dense, count = first.predictor, first.output, first.dense, first.count
    has_new_head = not job.posthoc and classifier.new_head is not None
    keeps_outputs = settings.output is None and not settings.class_map and not has_new_head
    if isinstance(classifier, EarlierClassifier) and keeps_outputs:
        predictor.scores = classifier.manifest.model.scores
    elif settings.task and TASKS[settings.task].locates:
        predictor.scores = located_scores(output, settings, classifier.classes, images.classes)
    else:
        predictor.scores = find_scores(output, count, settings, dense)
        if job.posthoc and keeps_outputs and settings.scores == "auto" and settings.task is None:
            _check_task(job, predictor, predictor.scores.read(output, count).shape[1], images)
    check_repeatable(predictor, first.pixels[:REPEATED_IMAGES])
    return predictor, predictor.scores.logits(output, count).shape[1]


@torch.no_grad()
def _check_task(job: Job, predictor: Predictor, outputs: int, images: FitImages) -> None:
    """Stop for a regressor, or a multi-label model. A lone output gets more images, so that a rare class shows."""
    settings = job.recipe.model
    # A hub's own weights are of the kind that it says.
    is_hubs = kind_of(settings.name or "") == "hub" and not settings.weights
    if predictor.scores.form != "logits" or (outputs > 1 and is_hubs):
        return
    pixels = images.train.probe(REGRESSION_IMAGES if outputs == 1 else MULTI_LABEL_IMAGES)
    logits = torch.cat([predictor.logits(batch) for batch in pixels.split(images.train.batch_size)])
    if outputs == 1:
        check_not_regression(logits[:, 1])
    else:
        check_not_multi_label(logits, images.train.samples.labelled, images.source.flags)


def _set_thresholds(job: Job, predictor: Predictor, classes: list[str]) -> None:
    """A classifier that comes from an earlier run keeps that run's, unless the recipe has its own or it is trained."""
    given = job.recipe.model.thresholds
    if given is not None or not job.posthoc:
        predictor.scores = replace(predictor.scores, thresholds=by_index(given or {}, classes) or None)
    for c, threshold in (predictor.scores.thresholds or {}).items():
        log.info(f"The answer is {classes[c]} where its probability is over {threshold:g}.")
