"""The layers of a model that can be tapped."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch

from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.taps import Tap
from flint_cli.data.appearance import native_shapes
from flint_cli.data.sources import read_source
from flint_cli.features.fit.classifier import build_for_data, first_pass, load_classifier, resolve_preprocessing
from flint_cli.features.fit.job import Job
from flint_cli.output.base import Output, write_rows
from flint_cli.support.files import Json
from flint_cli.support.progress import log

USUAL_SHAPE = (224, 224, 3)
USUAL_CLASSES = 10
COLUMNS = ("name", "layout", "channels", "rows", "columns", "reordered", "chosen")
HEADINGS = ("Layer", "Channels", "Grid", "Layout", "Chosen")


@dataclass(frozen=True, eq=False, repr=False)
class LayersOutput(Output):
    """`taps` can be tapped at `input_shape` (channels, H, W), and a training would take the `chosen` ones.

    The `repeated` layers run more than once; the cells of the `unplaced` ones form no grid on the image.
    """

    model: str
    input_shape: tuple[int, int, int]
    taps: list[Tap]
    chosen: list[Tap]
    repeated: list[str]
    unplaced: list[str]

    def rows(self) -> list[Json]:
        """Each layer that can be tapped, in the order in which they finish."""
        cells = [(t.name, t.layout, t.channels, *t.grid, t.order is not None, t in self.chosen) for t in self.taps]
        return [dict(zip(COLUMNS, row, strict=True)) for row in cells]

    def to_dict(self) -> Json:
        layers = self.rows()
        for layer in layers:
            layer["grid"] = [layer.pop("rows"), layer.pop("columns")]
        return {
            "model": self.model,
            "input": list(self.input_shape),
            "layers": layers,
            "repeated": self.repeated,
            "unplaced": self.unplaced,
        }

    def table(self) -> list[tuple[str, ...]]:
        """The rows under HEADINGS."""
        return [
            (tap.name, str(tap.channels), tap.size, tap.arrangement, "yes" if tap in self.chosen else "")
            for tap in self.taps
        ]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "layers.csv", COLUMNS, self.rows())}


def layers(job: Job) -> LayersOutput:
    """A hub's model is measured untrained unless the recipe gives weights, so that none are downloaded."""
    recipe = job.recipe
    torch.manual_seed(recipe.seed)
    classifier = load_classifier(recipe, job.trusted, job.module, pretrained=False)
    shapes = Counter([USUAL_SHAPE])
    if job.images or recipe.data.path or recipe.data.dataset:
        shapes = native_shapes((job.images or read_source(recipe.data)).train, recipe.data)
    preprocessing = resolve_preprocessing(recipe.data, classifier, shapes)
    if classifier.mean_warning and not (recipe.data.mean or recipe.data.std):
        log.warning(classifier.mean_warning)
    log.info(f"Input: {preprocessing.describe()}")
    net = build_for_data(recipe, preprocessing, USUAL_CLASSES) if classifier.net is None else classifier.net
    predictor, *_ = first_pass(net, preprocessing, torch.rand(2, preprocessing.channels, *preprocessing.size))
    found = survey_layers(predictor, recipe.interpreter.layouts)
    chosen = choose_taps(found, recipe.interpreter, recipe.seed)
    taps = list(found.taps.values())
    return LayersOutput(classifier.name, predictor.input_shape, taps, chosen, found.repeated, found.unplaced)
