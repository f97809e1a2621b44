"""The layers of a model that can be tapped."""

from collections import Counter
from dataclasses import dataclass

import torch

from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.taps import Tap
from flint_cli.data.appearance import native_shapes
from flint_cli.data.sources import read_source
from flint_cli.features.fit.classifier import build_for_data, first_pass, load_classifier, resolve_preprocessing
from flint_cli.features.fit.job import Job
from flint_cli.support.progress import log

USUAL_SHAPE = (224, 224, 3)
USUAL_CLASSES = 10


@dataclass(frozen=True, eq=False, repr=False)
class LayersResult:
    """`taps` can be tapped at `input_shape` (channels, H, W), and a training would take the `chosen` ones.

    The `repeated` layers run more than once; the cells of the `unplaced` ones form no grid on the image.
    """

    model: str
    input_shape: tuple[int, int, int]
    taps: list[Tap]
    chosen: list[Tap]
    repeated: list[str]
    unplaced: list[str]


def layers(job: Job) -> LayersResult:
    """A hub's model is measured untrained unless the recipe gives weights, so that none are downloaded."""
    recipe = job.recipe
    torch.manual_seed(recipe.seed)
    classifier = load_classifier(recipe, job.trusted, job.module, pretrained=False)
    preprocessing = resolve_preprocessing(recipe.data, classifier, _image_shapes(job))
    if classifier.mean_warning and not (recipe.data.mean or recipe.data.std):
        log.warning(classifier.mean_warning)
    log.info(f"Input: {preprocessing.describe()}")
    net = build_for_data(recipe, preprocessing, USUAL_CLASSES) if classifier.net is None else classifier.net
    pixels = torch.rand(2, preprocessing.channels, *preprocessing.size)
    predictor, *_ = first_pass(net, preprocessing, pixels)
    found = survey_layers(predictor, recipe.interpreter.layouts)
    return LayersResult(
        model=classifier.name,
        input_shape=predictor.input_shape,
        taps=list(found.taps.values()),
        chosen=choose_taps(found, recipe.interpreter, recipe.seed),
        repeated=found.repeated,
        unplaced=found.unplaced,
    )


def _image_shapes(job: Job) -> Counter[tuple[int, int, int]]:
    settings = job.recipe.data
    if not (job.images or settings.path or settings.dataset):
        return Counter([USUAL_SHAPE])
    source = job.images or read_source(settings)
    return native_shapes(source.train, settings)
