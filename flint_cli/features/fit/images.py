"""A fit's training and test images, with their classes and preprocessing."""

from collections import Counter
from dataclasses import dataclass, replace

import torch

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.source import Classifier
from flint_cli.data.appearance import native_shapes
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.data.several import with_ticks
from flint_cli.data.sources import label_source, split_source
from flint_cli.features.fit.budget import fit_within, measure_pace
from flint_cli.features.fit.class_names import class_names
from flint_cli.features.fit.classifier import (
    resolve_preprocessing,
    transformed,
)
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.tasks import choose_outputs
from flint_cli.support.distributed import from_rank_zero
from flint_cli.support.errors import InputError, listing


@dataclass(frozen=True)
class FitImages:
    """The two splits. `classes` is empty while only the model's width can tell them.

    `listed` has their sizes before a budget cut them down.
    """

    train: ImageSet
    test: ImageSet
    classes: list[str]
    held_out: bool
    source: Source
    shapes: Counter[tuple[int, int, int]]
    listed: dict[str, int] | None = None


def list_images(job: Job, classifier: Classifier, source: Source, device: torch.device) -> FitImages:
    recipe = job.recipe
    if recipe.model.has_several_answers:
        source = with_ticks(source, recipe.data)
        choose_outputs(recipe, classifier, source)
    is_typed = job.fixed_classes and bool(recipe.data.classes)
    classes = class_names(recipe, classifier, source, job.posthoc, is_typed)
    if classes:
        source = label_source(source, classes, recipe)
    if not job.posthoc and not source.train.labelled and source.train.ticks is None:
        raise InputError(f"To train one output (model.output), the data's classes must be {listing(classes)}.")
    shapes = native_shapes(source.train, recipe.data)
    if recipe.data.transform and job.images:
        raise InputError("A Dataset's tensors are the model's input already. Drop `transform`, or pass the folder.")
    own = transformed(recipe.data, classifier, source.train, job.trusts_transform) if recipe.data.transform else None
    preprocessing = resolve_preprocessing(recipe.data, classifier, shapes, own)
    splits = split_source(source, recipe.data, recipe.seed)
    if not len(splits.test):
        raise InputError("There are too few images to hold any out for testing. Add more to each class.")
    train = ImageSet(splits.train, preprocessing, recipe.data, device)
    test = ImageSet(splits.test, preprocessing, recipe.data, device)
    return FitImages(train, test, classes, splits.held_out, source, shapes)


def within_budget(job: Job, predictor: Predictor, images: FitImages) -> FitImages:
    recipe = job.recipe
    if not job.is_begun:
        pace = from_rank_zero(measure_pace(predictor, images.train))
        fit_within(recipe, job.deadline.left(), pace, (len(images.train), len(images.test)), len(images.classes))
    whole = split_source(images.source, recipe.data.model_copy(update={"limit": None, "test_limit": None}), recipe.seed)
    splits = split_source(images.source, recipe.data, recipe.seed)
    train, test = (
        ImageSet(samples, images.train.preprocessing, recipe.data, images.train.device)
        for samples in (splits.train, splits.test)
    )
    return replace(images, train=train, test=test, listed={"train": len(whole.train), "test": len(whole.test)})


def read_images(images: FitImages) -> FitImages:
    train = images.train.checked("Reading training images")
    test = images.test.checked("Reading test images")
    return replace(images, train=train, test=test)
