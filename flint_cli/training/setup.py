"""Everything between a recipe and the first training step: data, classes, predictor, taps."""

import hashlib
import platform
from dataclasses import dataclass
from importlib.metadata import version

import torch
from torch import nn

import flint_cli
from flint_cli.classifiers.builtin import build_builtin
from flint_cli.classifiers.hubs import replace_head
from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.scores import find_scores
from flint_cli.config.fields import MAX_CLASSES
from flint_cli.config.model_names import kind_of
from flint_cli.config.recipe import Recipe
from flint_cli.config.training import default_attributes
from flint_cli.data.appearance import Appearance, native_shapes
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.data.sources import label_source, read_source, split_source
from flint_cli.interpreter.model import Flint
from flint_cli.run.manifest import DataRecord, Manifest, ModelRecord
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log
from flint_cli.training.classifier import (
    Classifier,
    apply_weights,
    first_pass,
    load_classifier,
    resolve_preprocessing,
)

PROBE_IMAGES = 13
SMALL_SET = 800


@dataclass(frozen=True)
class Job:
    """What to train. `module` and `images` come from memory; `fixed_classes` means that the user typed them."""

    recipe: Recipe
    posthoc: bool
    trusted: bool = False
    module: nn.Module | None = None
    fixed_classes: bool = False
    images: Source | None = None


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    manifest: Manifest
    model: Flint
    train: ImageSet
    test: ImageSet


def set_up(job: Job, device: torch.device) -> Setup:
    recipe = job.recipe.model_copy(deep=True)
    if not job.posthoc:
        if recipe.posthoc_only:
            raise InputError("This recipe is for a frozen classifier. Use `flint posthoc`, not `flint train`.")
        recipe.model.name = recipe.model.name or "convnet"
    torch.manual_seed(recipe.seed)
    classifier = load_classifier(recipe.model, job.trusted, job.module)
    if job.posthoc and classifier.net is None and not recipe.model.weights:
        raise InputError(f"The built-in {classifier.name} is untrained. Give --weights, or use `flint train`.")
    if job.posthoc and getattr(classifier.net, "num_classes", None) == 0:
        raise InputError(f"{classifier.name} gives features, not class scores. Pass fine-tuned --weights.")
    source = job.images or read_source(recipe.data)
    classes = _class_names(job, classifier, source)
    if classes:
        source = label_source(source, classes, recipe)
    if not job.posthoc and not source.train.labelled:
        raise InputError(f"To train one output (model.output), the data's classes must be {listing(classes)}.")
    preprocessing = resolve_preprocessing(recipe.data, classifier.expects, native_shapes(source.train, recipe.data))
    log.info(f"Input: {preprocessing.describe()}")
    splits = split_source(source, recipe.data, recipe.seed)
    if not len(splits.test):
        raise InputError("There are too few images to hold any out for testing. Add more to each class.")
    train, test = (ImageSet(samples, preprocessing, recipe.data, device) for samples in (splits.train, splits.test))

    net, inherit = classifier.net, recipe.model.output is None and not recipe.model.class_map
    if net is None:
        if not classes:
            raise InputError("A built-in model needs its classes. Name them with --classes.")
        shape = (preprocessing.channels, *preprocessing.size)
        net = build_builtin(classifier.name, recipe.model.stages, shape, len(classes))
        apply_weights(net, recipe.model)
    elif not job.posthoc and kind_of(classifier.name) in ("torchvision", "timm") and not recipe.model.class_map:
        replace_head(net, len(classes))
        inherit = False
    probe = train.probe(PROBE_IMAGES)
    predictor, output, dense = first_pass(net, preprocessing, probe)
    earlier = classifier.run.manifest.model if classifier.run else None
    predictor.scores = earlier.scores if earlier and inherit else find_scores(output, len(probe), recipe.model, dense)
    classes = _fitting_classes(classes, predictor.scores.logits(output, len(probe)).shape[1])
    layers = survey_layers(net, predictor.normalise(probe), recipe.interpreter.layouts)
    predictor.taps = choose_taps(layers, recipe.interpreter, recipe.seed)
    if job.posthoc:
        predictor.freeze()
    recipe.interpreter.attributes = recipe.interpreter.attributes or default_attributes(len(classes))
    suits_class_maps = predictor.taps[-1].cells > 1 and recipe.interpreter.attributes >= len(classes)
    if recipe.interpreter.kind == "class-maps" and not suits_class_maps:
        raise InputError("interpreter.kind class-maps needs an attribute per class, and a last tap with a grid.")
    train, test = train.checked("Reading training images"), test.checked("Reading test images")
    small = job.posthoc and len(train) < SMALL_SET and suits_class_maps
    recipe.interpreter.kind = recipe.interpreter.kind or ("class-maps" if small else "maps")
    model = Flint(predictor, recipe.interpreter, preprocessing, len(classes)).to(device)
    log.info(f"Taps: {'; '.join(tap.describe() for tap in predictor.taps)}")
    log.info(
        f"{len(train):,} training and {len(test):,} {'held-out' if splits.held_out else 'test'} images, "
        f"{len(classes):,} classes, {recipe.interpreter.attributes:,} attributes, on {device}"
    )
    sets = {"train": train, "test": test}
    manifest = Manifest(
        mode="posthoc" if job.posthoc else "joint",
        classes=classes,
        preprocessing=preprocessing,
        model=ModelRecord(
            name=classifier.name,
            stages=earlier.stages if earlier else recipe.model.stages,
            outputs=earlier.outputs if earlier else len(classes),
            channels_last=predictor.memory_format == torch.channels_last,
            scores=predictor.scores,
            starting_weights=_digest(net),
        ),
        taps=predictor.taps,
        data=DataRecord(
            source=recipe.data.path or recipe.data.dataset or "",
            fingerprints={name: images.samples.fingerprint() for name, images in sets.items()},
            images={name: len(images) for name, images in sets.items()},
            held_out=splits.held_out,
            appearance=Appearance.measure(train),
        ),
        versions={"flint": flint_cli.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")},
    )
    return Setup(recipe, manifest, model, train, test)


def _class_names(job: Job, classifier: Classifier, source: Source) -> list[str]:
    """The classes in output order; empty if only the model's width can tell."""
    settings, found = job.recipe, source.train.classes
    given = settings.data.classes or (classifier.run.classes if classifier.run and job.posthoc else None)
    if not job.posthoc and (not source.train.labelled or len(found) < 2):
        raise InputError(f"Training needs two or more labelled classes; found {listing(found) or 'no labels'}.")
    if settings.model.class_map:
        if job.fixed_classes:
            raise InputError("The recipe's model.class_map already names the classes. Drop --classes.")
        classes = list(settings.model.class_map)
    elif settings.model.output is not None:
        classes = settings.data.classes or ["no", "yes"]
    elif not given:
        classes = found
    elif job.fixed_classes or classifier.run or not source.named:
        classes = given
    else:
        fits = set(found) <= set(given) if job.posthoc else set(found) == set(given)
        if not fits:
            log.info(f"The classes found in the data replace the recipe's: {listing(found)}.")
        classes = given if fits else found
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}.")
    return classes


def _fitting_classes(classes: list[str], outputs: int) -> list[str]:
    if outputs > MAX_CLASSES:
        raise InputError(f"{outputs:,} outputs are over the limit of {MAX_CLASSES:,}. Pick some in model.class_map.")
    if classes and len(classes) != outputs:
        raise InputError(
            f"The model has {outputs} outputs, but there are {len(classes)} classes ({listing(classes, 5)}). "
            "Name every output in order with --classes, or give each class its output in the recipe: "
            f"model.class_map: {{{classes[0]}: 0, ...}}."
        )
    return classes or [str(number) for number in range(outputs)]


def _digest(net: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in net.state_dict().values():
        digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:32]
