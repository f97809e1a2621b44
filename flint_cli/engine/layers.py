"""The layers of a model that can be tapped."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import torch

from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.config.recipe import Recipe
from flint_cli.data.appearance import native_shapes
from flint_cli.data.sources import read_source
from flint_cli.support.progress import log
from flint_cli.training.classifier import build_for_data, first_pass, load_classifier, resolve_preprocessing

USUAL_SHAPE = (224, 224, 3)


def list_layers(recipe: Recipe, trusted: bool) -> dict[str, Any]:
    classifier = load_classifier(recipe, trusted, pretrained=False)
    has_data = recipe.data.path or recipe.data.dataset
    shapes = native_shapes(read_source(recipe.data).train, recipe.data) if has_data else Counter([USUAL_SHAPE])
    preprocessing = resolve_preprocessing(recipe.data, classifier, shapes)
    log.info(f"Input: {preprocessing.describe()}")
    shape = (preprocessing.channels, *preprocessing.size)
    net = build_for_data(recipe, preprocessing, 10) if classifier.net is None else classifier.net
    pixels = torch.rand(3, *shape)
    predictor, *_ = first_pass(net, preprocessing, pixels)
    layers = survey_layers(predictor, recipe.interpreter.layouts)
    chosen = choose_taps(layers, recipe.interpreter, recipe.seed)
    rows = [asdict(tap) | {"chosen": tap in chosen} for tap in layers.taps.values()]
    return {"model": classifier.name, "input": list(shape), "layers": rows, "repeated": layers.repeated}
