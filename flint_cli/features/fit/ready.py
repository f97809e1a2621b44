"""From a loaded classifier to a predictor with its images: a first pass shows its task and how to read its scores."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from flint_cli.classifiers.answers import check_repeatable
from flint_cli.classifiers.linear_head import POOLED_KEYS, Headed, with_head
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.scores import Scores, check_not_regression, entries_of, find_scores, task_of
from flint_cli.classifiers.source import Classifier
from flint_cli.classifiers.tasks import LOCATING
from flint_cli.config.paths import kind_of
from flint_cli.data.appearance import native_shapes
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.data.several import with_ticks
from flint_cli.data.sources import label_source, split_source
from flint_cli.features.fit.class_names import adopt_task, choose_outputs, class_names, fitting_classes
from flint_cli.features.fit.classifier import (
    EarlierClassifier,
    build_for_data,
    first_pass,
    resolve_preprocessing,
    transformed,
)
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.layouts import possible_scores, proven_scores
from flint_cli.features.fit.linear_probe import probe_head
from flint_cli.support.devices import halving
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.progress import log

PROBE_IMAGES = 13
REPEATED_IMAGES = 6
REGRESSION_IMAGES = 100
# An embedding has at least so many values for each class.
EMBEDDING_WIDTH = 8


@dataclass
class FitImages:
    """The two splits. `classes` is empty while only the model's width can tell them."""

    train: ImageSet
    test: ImageSet
    classes: list[str]
    held_out: bool
    source: Source
    shapes: Counter[tuple[int, int, int]]


class Ready(NamedTuple):
    """The `predictor` knows how to read its scores, but has no taps yet."""

    job: Job
    classifier: Classifier
    predictor: Predictor
    images: FitImages


def prepare(job: Job, classifier: Classifier, source: Source, device: torch.device) -> Ready:
    """It starts again if the first pass shows a bare backbone, which then gains a linear probe, or another task."""
    settings = job.recipe.model
    images = _list_images(job, classifier, source, device)
    net = classifier.net
    if net is None:
        net = build_for_data(job.recipe, images.train.preprocessing, len(images.classes))
    elif not job.posthoc and classifier.new_head and not settings.class_map:
        classifier.new_head(net, len(images.classes))
    pixels = images.train.probe(min(PROBE_IMAGES, max(images.train.batch_size, 2)))
    first, count = halving(lambda count: first_pass(net, images.train.preprocessing, pixels[:count]), len(pixels))
    predictor, output, dense = first
    predictor.batch_limit = count if count < len(pixels) else images.train.batch_size
    ready = Ready(job, classifier, predictor, images)
    if job.posthoc and _gives_embeddings(ready, output, dense):
        return prepare(job, with_head(replace(classifier, headless=True), settings, None), source, device)
    if isinstance(net, Headed) and net.head is None:
        output = net.set_head(probe_head(job, predictor, images.train, images.classes)).to(device)(output).detach()
        dense = [output]
    shown = task_of(output, count, settings, dense) if job.posthoc else None
    # Labels cannot tell a multi-label classifier from a detector.
    if shown and shown != settings.task and settings.task in (None, "multi-label"):
        settings.task = None
        adopt_task(job, shown)
        return prepare(job, classifier, source, device)
    predictor.scores = _scores(ready, output, count, dense)
    check_repeatable(predictor, pixels[: min(count, REPEATED_IMAGES)])
    outputs = predictor.scores.logits(output, count).shape[1]
    if not images.classes and settings.has_several_answers:
        job.recipe.data.classes = fitting_classes([], outputs)
        images = _list_images(job, classifier, source, device)
    images.classes = fitting_classes(images.classes, outputs)
    _set_thresholds(job, predictor, images.classes)
    return Ready(job, classifier, predictor, images)


def _list_images(job: Job, classifier: Classifier, source: Source, device: torch.device) -> FitImages:
    recipe = job.recipe
    if recipe.model.has_several_answers:
        source = with_ticks(source, recipe.data)
        choose_outputs(recipe, classifier, source)
    classes = class_names(job, classifier, source)
    if classes:
        source = label_source(source, classes, recipe)
    if not job.posthoc and not source.train.labelled and source.train.ticks is None:
        raise InputError(f"To train one output (model.output), the data's classes must be {listing(classes)}.")
    shapes = native_shapes(source.train, recipe.data)
    own = transformed(job, classifier, source.train) if recipe.data.transform else None
    preprocessing = resolve_preprocessing(recipe.data, classifier, shapes, own)
    splits = split_source(source, recipe.data, recipe.seed)
    if not len(splits.test):
        raise InputError("There are too few images to hold any out for testing. Add more to each class.")
    train, test = (ImageSet(samples, preprocessing, recipe.data, device) for samples in (splits.train, splits.test))
    return FitImages(train, test, classes, splits.held_out, source, shapes)


def _gives_embeddings(ready: Ready, output: Any, dense: list[Tensor]) -> bool:
    """For a model whose source cannot say: by its outputs' names, or by a wide one that no `dense` layer makes."""
    job, classifier, predictor, images = ready
    settings = job.recipe.model
    is_stated = settings.key or settings.class_map or settings.output is not None or settings.scores != "auto"
    if is_stated or isinstance(classifier.net, Headed) or kind_of(classifier.name) in ("hub", "built-in"):
        return False
    entries = entries_of(output)
    if "logits" not in entries and entries.keys() & {*POOLED_KEYS, "last_hidden_state"}:
        return True
    # An ONNX graph shows no dense layers.
    if len(entries) != 1 or classifier.name.lower().endswith(".onnx"):
        return False
    (values,) = entries.values()
    is_wide = values.ndim == 2 and 1 < len(images.classes) <= values.shape[1] / EMBEDDING_WIDTH
    makers = [layer for layer in predictor.net.modules() if list(layer.parameters(recurse=False))]
    ends_in_scores = bool(makers) and isinstance(makers[-1], nn.Conv2d) and makers[-1].kernel_size == (1, 1)
    return is_wide and not ends_in_scores and all(one.shape != values.shape for one in dense)


@torch.no_grad()
def _scores(ready: Ready, output: Any, count: int, dense: list[Tensor]) -> Scores:
    """How to read an `output` for `count` images. It stops for a regressor, or a table of independent labels."""
    job, classifier, predictor, images = ready
    settings = job.recipe.model
    has_new_head = settings.head or (not job.posthoc and classifier.new_head is not None)
    keeps_outputs = settings.output is None and not settings.class_map and not has_new_head
    if isinstance(classifier, EarlierClassifier) and keeps_outputs:
        return classifier.run.manifest.model.scores
    if settings.task in LOCATING:
        rivals = possible_scores(output, settings, classifier, images.classes, images.train.preprocessing.size)
        return proven_scores(rivals, predictor, images.train)
    scores = find_scores(output, count, settings, dense)
    is_guess = job.posthoc and keeps_outputs and settings.scores == "auto" and not settings.task
    if not is_guess or scores.form != "logits":
        return scores
    outputs = scores.read(output, count).shape[1]
    if outputs == 1:
        predictor.scores = scores
        check_not_regression(predictor.logits(images.train.probe(REGRESSION_IMAGES))[:, 1])
    elif outputs == len(images.source.flags):  # A softmax ignores an offset, so the logits' signs tell nothing.
        raise InputError(
            f"The table has a column of 0 and 1 for each of the model's {outputs} outputs. A multi-label model must "
            "not be read through a softmax. Pass --set model.task=multi-label or, if each image has one class after "
            "all, --set model.scores=logits."
        )
    return scores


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
