"""What a run stores once its training has ended."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.interpreter.model import Reading
from flint_cli.output.pictures.curves import training_curves
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.run.examples import collect_examples
from flint_cli.run.format import EXAMPLES, NAMES, SCAN, TREE, WEIGHTS
from flint_cli.run.names import Names
from flint_cli.run.scan import Readings, Scan, read_images, scan
from flint_cli.run.tree import Tree
from flint_cli.support.files import write_csv, write_json
from flint_cli.support.tensor_files import write_tensors
from flint_cli.training.objective import STATISTICS
from flint_cli.training.setup import Setup
from flint_cli.training.tap_cache import TapCache
from flint_cli.workflows.measures import all_measures

TREE_VALUES = 10_000_000
TREE_IMAGES = 20_000


def write_history(folder: Path, history: list[list[float]]) -> None:
    write_csv(folder / "history.csv", ["epoch", *STATISTICS], ([epoch, *row] for epoch, row in enumerate(history, 1)))


def store_results(folder: Path, setup: Setup, cache: TapCache | None, history: list[list[float]]) -> dict[str, Any]:
    """Write all but metrics.json, and return the measures that go in it."""
    model, recipe = setup.model, setup.recipe
    write_tensors(folder / WEIGHTS, model.state_dict())
    found, tree = _scan_and_tree(setup, cache)
    write_tensors(folder / SCAN, asdict(found))
    write_json(folder / TREE, asdict(tree))
    if recipe.thumbnails:
        write_tensors(folder / EXAMPLES, asdict(collect_examples(model, setup.train, found)))
    Names().write(folder / NAMES)
    write_history(folder, history)
    columns = {name: [row[i] for row in history] for i, name in enumerate(STATISTICS)}
    save_picture(folder / "training.png", training_curves(columns))
    return all_measures(model, setup.test, setup.manifest, found, tree, recipe.interpreter.threshold)[0]


def _scan_and_tree(setup: Setup, cache: TapCache | None) -> tuple[Scan, Tree]:
    """One pass over the training images serves both: the tree is fitted to a sample set aside on the way."""
    model, images, title = setup.model, setup.train, "Finding relevance"
    count, classes = model.head.shape
    wanted = torch.zeros(len(images), dtype=torch.bool)
    wanted[sample_indices(len(images), min(TREE_IMAGES, TREE_VALUES // count), setup.recipe.seed)] = True
    values, predicted = [], []

    def setting_aside(readings: Readings) -> Iterator[tuple[Tensor, Reading]]:
        for indices, reading in readings:
            values.append(reading.attributes.values.cpu()[wanted[indices]])
            predicted.append(reading.logits.argmax(1).cpu()[wanted[indices]])
            yield indices, reading

    readings = cache.readings(title) if cache and cache.keeps_taps else read_images(model, images, title)
    found = scan(setting_aside(readings), model.head, images.labels, top=12 if model.head.numel() < 50_000 else 3)
    depth = setup.recipe.interpreter.tree_depth
    return found, Tree.fit(torch.cat(values), torch.cat(predicted), depth, leaves=2 * classes)
