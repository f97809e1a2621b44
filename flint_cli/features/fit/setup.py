"""Everything between a recipe and the first training step: data, classes, predictor, taps."""

import hashlib
import platform
from collections import Counter
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import flint_cli
from flint_cli.classifiers.answers import check_repeatable
from flint_cli.classifiers.layers import choose_taps, survey_layers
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
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import with_settings
from flint_cli.config.training import default_attributes
from flint_cli.data.appearance import Appearance, native_shapes
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet
from flint_cli.data.overlap import warn_of_leaks
from flint_cli.data.samples import Samples, Source
from flint_cli.data.several import with_ticks
from flint_cli.data.sources import label_source, read_source, split_source
from flint_cli.features.fit.budget import fit_within, measure_pace
from flint_cli.features.fit.class_names import class_names, fitting_classes
from flint_cli.features.fit.classifier import (
    build_for_data,
    first_pass,
    load_classifier,
    resolve_preprocessing,
    transformed,
)
from flint_cli.features.fit.earlier_run import EarlierClassifier
from flint_cli.features.fit.kinds import check_kind, choose_kind
from flint_cli.features.fit.preflight.expect import Expectations
from flint_cli.features.fit.preflight.settings import Assumed, better_settings
from flint_cli.features.fit.tasks import adopt_task, choose_outputs
from flint_cli.interpreter.model import Flint
from flint_cli.run.identity import transform_code
from flint_cli.run.manifest import DataRecord, Manifest, ModelRecord
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.devices import halving
from flint_cli.support.distributed import from_rank_zero
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json
from flint_cli.support.progress import hushed, log
from flint_cli.support.sharing import on_rank_zero

PROBE_IMAGES = 13
REPEATED_IMAGES = 6
REGRESSION_IMAGES = 100
MULTI_LABEL_IMAGES = 32


@dataclass(frozen=True)
class Job:
    """What to train. `module` and `images` come from memory; `fixed_classes` means that the user typed them.

    A post-hoc fit with a `deadline` takes as many images as that allows, unless it `is_begun` and has chosen them.
    A begun one has also `found` its settings already. `expect` is the file of the user's own predictions.
    """

    recipe: Recipe
    posthoc: bool
    trusted: bool = False
    module: nn.Module | None = None
    fixed_classes: bool = False
    images: Source | None = None
    deadline: Deadline = NEVER
    is_begun: bool = False
    found: Json = field(default_factory=dict)
    expect: Path | None = None
    trusts_transform: bool = False


@dataclass(frozen=True)
class Setup:
    """With `doubts_order`, the fit stops if the classes look out of order. `leaked` (N,) marks test images."""

    recipe: Recipe
    manifest: Manifest
    model: Flint
    train: ImageSet
    test: ImageSet
    doubts_order: bool = False
    leaked: np.ndarray | None = None


@dataclass(frozen=True)
class _Images:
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


def set_up(job: Job, device: torch.device) -> Setup:
    """Whatever can be wrong with the model or its taps is found before all the images are decoded."""
    job = _with_own_recipe(job)
    classifier = _load_classifier(job)
    adopt_task(job.recipe, classifier.task, job.posthoc)
    source = job.images or read_source(job.recipe.data)
    adopt_task(job.recipe, None if source.train.ticks is None else "multi-label", job.posthoc)
    predictor, images = _prepare(job, classifier, source, device)
    expected = Expectations(job.expect, images.classes, _splits(images)) if job.expect else None
    is_proven = bool(expected and expected.have_probabilities and not expected.differences(predictor, images.train))
    if found := _better_settings(job, classifier, predictor, images, is_proven):
        job = replace(job, recipe=with_settings(job.recipe, found), found=found)
        with hushed():
            classifier = _load_classifier(job)
            predictor, images = _prepare(job, classifier, source, device)
    if not predictor.task.has_one_answer:
        log.info(f"Task: {predictor.task.name}")
    log.info(f"Input: {images.train.preprocessing.describe()}")
    if expected:
        expected.check(predictor, images.train)
    is_count_given = job.recipe.interpreter.attributes is not None
    _tap(job, predictor, len(images.classes))
    if job.deadline.is_set:
        images = _within_budget(job, predictor, images)
    images = _read_images(images)
    leaked = warn_of_leaks(images.train, images.test)
    choose_kind(job.recipe, predictor, len(images.classes), len(images.train), max(images.train.preprocessing.size))
    model = build_model(job.recipe, predictor, images.train, len(images.classes))
    _announce(job, predictor, images, is_count_given)
    manifest = _manifest(job, classifier, predictor, images)
    doubts_order = job.recipe.data.search and not expected
    return Setup(job.recipe, manifest, model, images.train, images.test, doubts_order, leaked)


def build_model(recipe: Recipe, predictor: Predictor, images: ImageSet, classes: int) -> Flint:
    """A fresh interpreter on `predictor`, on the device of `images`."""
    return Flint(predictor, recipe.interpreter, images.preprocessing, classes).to(images.device)


def _with_own_recipe(job: Job) -> Job:
    """The later steps fill in what the recipe leaves open, so they get a copy."""
    recipe = job.recipe.model_copy(deep=True)
    if not job.posthoc:
        if recipe.posthoc_only:
            raise InputError("This recipe is for a frozen classifier. Use `flint posthoc`, not `flint train`.")
        if recipe.model.thresholds:
            raise InputError(
                "model.thresholds is for a frozen classifier, as training would learn to undo it. Train without it, "
                "then give it to `flint posthoc --model RUN`."
            )
        recipe.model.name = recipe.model.name or "convnet"
    return replace(job, recipe=recipe)


def _load_classifier(job: Job) -> Classifier:
    torch.manual_seed(job.recipe.seed)
    classifier = load_classifier(job.recipe, job.trusted, job.module)
    if isinstance(classifier, EarlierClassifier):
        job.recipe.data.transform = job.recipe.data.transform or classifier.recipe.data.transform
        if "thumbnails" not in job.recipe.model_fields_set:
            job.recipe.thumbnails = classifier.recipe.thumbnails
    if job.posthoc and classifier.net is None and not job.recipe.model.weights:
        raise InputError(f"The built-in {classifier.name} is untrained. Give --weights, or use `flint train`.")
    if job.posthoc and classifier.headless:
        raise InputError(f"{classifier.name} gives features, not class scores. Pass fine-tuned --weights.")
    return classifier


def _prepare(job: Job, classifier: Classifier, source: Source, device: torch.device) -> tuple[Predictor, _Images]:
    images = _list_images(job, classifier, source, device)
    first = _first_pass(job, classifier, images)
    settings = job.recipe.model
    shown = task_of(first.output, first.count, settings, first.dense) if job.posthoc else None
    # Labels cannot tell a multi-label classifier from a detector.
    if shown and shown != settings.task and settings.task in (None, "multi-label"):
        settings.task = None
        adopt_task(job.recipe, shown, job.posthoc)
        return _prepare(job, classifier, source, device)
    predictor, outputs = _make_predictor(job, classifier, images, first)
    if not images.classes and settings.has_several_answers:
        job.recipe.data.classes = fitting_classes([], outputs)
        images = _list_images(job, classifier, source, device)
    images = replace(images, classes=fitting_classes(images.classes, outputs))
    _set_thresholds(job, predictor, images.classes)
    return predictor, images


def _splits(images: _Images) -> list[Samples]:
    return [images.train.samples, images.test.samples]


def _better_settings(job: Job, classifier: Classifier, predictor: Predictor, images: _Images, is_proven: bool) -> Json:
    """An earlier run knows its model's input, and a Dataset gives that input itself."""
    data = job.recipe.data
    if is_proven or job.is_begun or isinstance(classifier, EarlierClassifier):
        return {}
    if job.posthoc and data.search and job.images is None:
        assumed = Assumed(
            job.recipe,
            classifier,
            predictor,
            images.train,
            images.classes,
            images.shapes,
            reload=lambda recipe: load_classifier(recipe, job.trusted, job.module),
        )
        with torch.random.fork_rng(devices=[]):
            return on_rank_zero(lambda: better_settings(assumed))
    if classifier.mean_warning and not (data.mean or data.std or data.transform):
        log.warning(classifier.mean_warning)
    for key, values in classifier.guesses.items():
        log.warning(f"The weights do not record model.{key}. Taking it to be {str(values[0]).lower()}.")
    return {}


def _list_images(job: Job, classifier: Classifier, source: Source, device: torch.device) -> _Images:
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
    return _Images(train, test, classes, splits.held_out, source, shapes)


def _first_pass(job: Job, classifier: Classifier, images: _Images) -> _FirstPass:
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


def _make_predictor(job: Job, classifier: Classifier, images: _Images, first: _FirstPass) -> tuple[Predictor, int]:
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
def _check_task(job: Job, predictor: Predictor, outputs: int, images: _Images) -> None:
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


def _tap(job: Job, predictor: Predictor, classes: int) -> None:
    settings = job.recipe.interpreter
    layers = survey_layers(predictor, settings.layouts)
    predictor.taps = choose_taps(layers, settings, job.recipe.seed, predictor.task.locates)
    if job.posthoc:
        predictor.freeze()
    settings.attributes = settings.attributes or default_attributes(classes)
    check_kind(job.recipe, predictor, classes)


def _within_budget(job: Job, predictor: Predictor, images: _Images) -> _Images:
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


def _read_images(images: _Images) -> _Images:
    train = images.train.checked("Reading training images")
    test = images.test.checked("Reading test images")
    return replace(images, train=train, test=test)


def _announce(job: Job, predictor: Predictor, images: _Images, is_count_given: bool) -> None:
    log.info(f"Taps: {'; '.join(tap.describe() for tap in predictor.taps)}")
    settings = job.recipe.interpreter
    is_found_later = job.posthoc and settings.start == "clusters" and not is_count_given
    attributes = "" if is_found_later else f"{settings.attributes:,} attributes, "
    log.info(
        f"{len(images.train):,} training and {len(images.test):,} {'held-out' if images.held_out else 'test'} images, "
        f"{len(images.classes):,} classes, {attributes}on {images.train.device}"
    )


def _manifest(job: Job, classifier: Classifier, predictor: Predictor, images: _Images) -> Manifest:
    earlier = classifier.manifest.model if isinstance(classifier, EarlierClassifier) else None
    splits = {"train": images.train, "test": images.test}
    return Manifest(
        mode="posthoc" if job.posthoc else "joint",
        classes=images.classes,
        preprocessing=_plain(images.train.preprocessing),
        model=ModelRecord(
            name=classifier.name,
            stages=earlier.stages if earlier else job.recipe.model.stages,
            outputs=earlier.outputs if earlier else len(images.classes),
            channels_last=predictor.memory_format == torch.channels_last,
            scores=predictor.scores,
            starting_weights=weights_digest(predictor.net),
            notes=classifier.notes,
            code=classifier.code | transform_code(job.recipe.data.transform),
        ),
        taps=predictor.taps,
        data=DataRecord(
            source=job.recipe.data.path or job.recipe.data.dataset or "",
            fingerprints={name: split.fingerprint for name, split in splits.items()},
            images={name: len(split) for name, split in splits.items()},
            held_out=images.held_out,
            appearance=Appearance.measure(images.train),
            listed=images.listed,
        ),
        versions=versions(),
        found=job.found,
    )


def _plain(steps: Preprocessing) -> Preprocessing:
    """Without a transform's code, which the recipe names."""
    return Preprocessing(**{name: getattr(steps, name) for name in Preprocessing.__dataclass_fields__})


def versions() -> dict[str, str]:
    """Of what a run was made with."""
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")}
    return {"flint": flint_cli.__version__, "python": platform.python_version(), **libraries}


def weights_digest(net: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in net.state_dict().values():
        digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:32]
