"""Everything between a recipe and the first training step: data, classes, predictor, taps."""

from dataclasses import replace

import torch

from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.source import Classifier
from flint_cli.config.recipe_files import with_settings
from flint_cli.config.training import default_attributes
from flint_cli.data.overlap import warn_of_leaks
from flint_cli.data.samples import Samples
from flint_cli.data.sources import read_source
from flint_cli.features.fit.classifier import (
    load_classifier,
)
from flint_cli.features.fit.earlier_run import EarlierClassifier
from flint_cli.features.fit.images import FitImages, read_images, within_budget
from flint_cli.features.fit.job import Job, Setup, build_model
from flint_cli.features.fit.kinds import check_kind, choose_kind
from flint_cli.features.fit.manifest import manifest_of
from flint_cli.features.fit.predictor import prepare
from flint_cli.features.fit.preflight.expect import Expectations
from flint_cli.features.fit.preflight.settings import Assumed, better_settings
from flint_cli.features.fit.tasks import adopt_task
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.progress import hushed, log
from flint_cli.support.sharing import on_rank_zero


def set_up(job: Job, device: torch.device) -> Setup:
    """Whatever can be wrong with the model or its taps is found before all the images are decoded."""
    job = _with_own_recipe(job)
    classifier = _load_classifier(job)
    adopt_task(job.recipe, classifier.task, job.posthoc)
    source = job.images or read_source(job.recipe.data)
    adopt_task(job.recipe, None if source.train.ticks is None else "multi-label", job.posthoc)
    predictor, images = prepare(job, classifier, source, device)
    expected = Expectations(job.expect, images.classes, _splits(images)) if job.expect else None
    is_proven = bool(expected and expected.have_probabilities and not expected.differences(predictor, images.train))
    if found := _better_settings(job, classifier, predictor, images, is_proven):
        job = replace(job, recipe=with_settings(job.recipe, found), found=found)
        with hushed():
            classifier = _load_classifier(job)
            predictor, images = prepare(job, classifier, source, device)
    if not predictor.task.has_one_answer:
        log.info(f"Task: {predictor.task.name}")
    log.info(f"Input: {images.train.preprocessing.describe()}")
    if expected:
        expected.check(predictor, images.train)
    is_count_given = job.recipe.interpreter.attributes is not None
    _tap(job, predictor, len(images.classes))
    if job.deadline.is_set:
        images = within_budget(job, predictor, images)
    images = read_images(images)
    leaked = warn_of_leaks(images.train, images.test)
    choose_kind(job.recipe, predictor, len(images.classes), len(images.train), max(images.train.preprocessing.size))
    model = build_model(job.recipe, predictor, images.train, len(images.classes))
    _announce(job, predictor, images, is_count_given)
    manifest = manifest_of(job, classifier, predictor, images)
    doubts_order = job.recipe.data.search and not expected
    return Setup(job.recipe, manifest, model, images.train, images.test, doubts_order, leaked)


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


def _splits(images: FitImages) -> list[Samples]:
    return [images.train.samples, images.test.samples]


def _better_settings(
    job: Job, classifier: Classifier, predictor: Predictor, images: FitImages, is_proven: bool
) -> Json:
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


def _tap(job: Job, predictor: Predictor, classes: int) -> None:
    settings = job.recipe.interpreter
    layers = survey_layers(predictor, settings.layouts)
    predictor.taps = choose_taps(layers, settings, job.recipe.seed, predictor.task.locates)
    if job.posthoc:
        predictor.freeze()
    settings.attributes = settings.attributes or default_attributes(classes)
    check_kind(job.recipe, predictor, classes)


def _announce(job: Job, predictor: Predictor, images: FitImages, is_count_given: bool) -> None:
    log.info(f"Taps: {'; '.join(tap.describe() for tap in predictor.taps)}")
    settings = job.recipe.interpreter
    is_found_later = job.posthoc and settings.start == "clusters" and not is_count_given
    attributes = "" if is_found_later else f"{settings.attributes:,} attributes, "
    log.info(
        f"{len(images.train):,} training and {len(images.test):,} {'held-out' if images.held_out else 'test'} images, "
        f"{len(images.classes):,} classes, {attributes}on {images.train.device}"
    )
