"""Everything between a recipe and the first training step: data, classes, predictor, taps, and a record of them."""

import hashlib
import platform
from dataclasses import fields, replace
from importlib.metadata import version

import torch
from torch import nn

import flint_cli
from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.linear_head import Headed
from flint_cli.classifiers.source import Classifier
from flint_cli.config.recipe_files import with_settings
from flint_cli.data.appearance import Appearance
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import warn_of_leaks
from flint_cli.data.sources import read_source
from flint_cli.features.fit.budget import cut_to_budget
from flint_cli.features.fit.class_names import adopt_task
from flint_cli.features.fit.classifier import EarlierClassifier, load_classifier
from flint_cli.features.fit.job import Job, Setup, build_model
from flint_cli.features.fit.preflight import preflight, warn_of_untested
from flint_cli.features.fit.preflight.expect import Expectations
from flint_cli.features.fit.ready import Ready, prepare
from flint_cli.run.manifest import DataRecord, Manifest, ModelRecord, transform_code
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import hushed, log
from flint_cli.support.sharing import on_rank_zero


def set_up(job: Job, device: torch.device) -> Setup:
    """Whatever can be wrong with the model or its taps is found before all the images are decoded."""
    # The later steps fill in what the recipe leaves open, so they get a copy.
    job, _, predictor, images = ready = ready_classifier(replace(job, recipe=job.recipe.model_copy(deep=True)), device)
    recipe = job.recipe
    settings = recipe.interpreter
    finds_attributes = settings.attributes is None
    layers = survey_layers(predictor, settings.layouts)
    predictor.taps = choose_taps(layers, settings, recipe.seed, predictor.task.locates)
    if job.posthoc:
        predictor.freeze()
    listed = cut_to_budget(ready) if job.deadline.is_set else None
    train = images.train = images.train.checked("Reading training images")
    test = images.test = images.test.checked("Reading test images")
    leaked = warn_of_leaks(train, test)
    model = build_model(recipe, predictor, train, len(images.classes))
    log.info(f"Taps: {'; '.join(tap.describe() for tap in predictor.taps)}")
    attributes = "" if finds_attributes and settings.kind == "maps" else f"{settings.attributes:,} attributes, "
    log.info(
        f"{len(train):,} training and {len(test):,} {'held-out' if images.held_out else 'test'} images, "
        f"{len(images.classes):,} classes, {attributes}on {device}"
    )
    doubts_order = recipe.data.search and not job.expect
    return Setup(recipe, _manifest(ready, listed), model, train, test, doubts_order, leaked, finds_attributes)


def ready_classifier(job: Job, device: torch.device) -> Ready:
    """With its input and output known, or proven on labelled images. Its job has any settings that were found."""
    classifier = _loaded(job)
    adopt_task(job, classifier.task)
    source = job.images or read_source(job.recipe.data)
    adopt_task(job, None if source.train.ticks is None else "multi-label")
    _, classifier, predictor, images = ready = prepare(job, classifier, source, device)
    expected = job.expect and Expectations(job.expect, images.classes, [images.train.samples, images.test.samples])
    is_proven = expected and expected.have_probabilities and not expected.differences(predictor, images.train)
    is_known = is_proven or job.begun_in or isinstance(classifier, EarlierClassifier)
    evidence = ""
    if job.posthoc and job.recipe.data.search and not is_known and not classifier.headless:
        found, evidence = on_rank_zero(lambda: preflight(ready))
        if found:
            job = replace(job, recipe=with_settings(job.recipe, found), found=found)
            with hushed():
                ready = prepare(job, _loaded(job), source, device)
    elif not is_known:
        warn_of_untested(job.recipe, classifier)
    _announce(ready, evidence)
    if expected:
        expected.check(ready.predictor, ready.images.train)
    return ready


def _loaded(job: Job) -> Classifier:
    recipe = job.recipe
    if not job.posthoc:
        if recipe.posthoc_only:
            raise InputError("This recipe is for a frozen classifier. Use `flint posthoc`, not `flint train`.")
        if recipe.model.thresholds:
            raise InputError(
                "model.thresholds is for a frozen classifier, as training would learn to undo it. Train without it, "
                "then give it to `flint posthoc --model RUN`."
            )
        recipe.model.name = recipe.model.name or "convnet"
    torch.manual_seed(recipe.seed)
    classifier = load_classifier(recipe, job.trusted, job.module, frozen=job.posthoc)
    if isinstance(classifier, EarlierClassifier):
        recipe.data.transform = recipe.data.transform or classifier.run.recipe.data.transform
        if "thumbnails" not in recipe.model_fields_set:
            recipe.thumbnails = classifier.run.recipe.thumbnails
    if job.posthoc and classifier.net is None and not recipe.model.weights:
        raise InputError(f"The built-in {classifier.name} is untrained. Give --weights, or use `flint train`.")
    return classifier


def _announce(ready: Ready, evidence: str) -> None:
    job, classifier, predictor, images = ready
    if not predictor.task.has_one_answer:
        log.info(f"Task: {predictor.task.name}")
    log.info(f"Input: {images.train.preprocessing.describe()}")
    if job.posthoc:
        reading = f"{predictor.scores.describe()}, for {listing(images.classes, 5)}"
        if isinstance(net := predictor.net, Headed):
            reading = f"a linear head on the {'unit ' * net.is_unit}{net.embedding} embedding, {reading}"
        if evidence and not (classifier.classes or job.recipe.data.classes or job.recipe.model.class_map):
            reading += f", in the order of {images.source.ordered_by}"
        log.info(f"Reading: {reading}{evidence}")


def _manifest(ready: Ready, listed: dict[str, int] | None) -> Manifest:
    job, classifier, predictor, images = ready
    earlier = classifier.run.manifest.model if isinstance(classifier, EarlierClassifier) else None
    # Without a transform's code, which the recipe names.
    steps = {field.name: getattr(images.train.preprocessing, field.name) for field in fields(Preprocessing)}
    return Manifest(
        mode="posthoc" if job.posthoc else "joint",
        classes=images.classes,
        preprocessing=Preprocessing(**steps),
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
            fingerprints={"train": images.train.fingerprint, "test": images.test.fingerprint},
            images={"train": len(images.train), "test": len(images.test)},
            held_out=images.held_out,
            appearance=Appearance.measure(images.train),
            listed=listed,
        ),
        versions=versions(),
        found=job.found,
    )


def versions() -> dict[str, str]:
    """Of what a run was made with."""
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")}
    return {"flint": flint_cli.__version__, "python": platform.python_version(), **libraries}


def weights_digest(net: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in net.state_dict().values():
        digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:32]
