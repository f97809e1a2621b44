"""What a run stores once its training has ended."""

from dataclasses import asdict
from pathlib import Path

import torch

from flint_cli.data.samples import sample_indices
from flint_cli.engine.metrics import all_measures
from flint_cli.run.examples import collect_examples
from flint_cli.run.format import EXAMPLES, HISTORY, NAMES, SCAN, SEEN, TREE, WEIGHTS
from flint_cli.run.measures import Measures
from flint_cli.run.names import Names
from flint_cli.run.readout import Collector
from flint_cli.run.scan import Readings, Scan, scan
from flint_cli.run.tree import Tree
from flint_cli.support.files import write_csv, write_json
from flint_cli.support.tensor_files import write_tensors
from flint_cli.training.objective import STATISTICS
from flint_cli.training.setup import Setup

TREE_VALUES = 10_000_000
TREE_IMAGES = 20_000


def write_history(folder: Path, history: list[list[float]]) -> None:
    write_csv(folder / HISTORY, ["epoch", *STATISTICS], ([epoch, *row] for epoch, row in enumerate(history, 1)))


def finish(folder: Path, setup: Setup, readings: Readings, history: list[list[float]]) -> Measures:
    """Write all but metrics.json, and return the measures that go in it. `readings` are of the training images."""
    model = setup.model
    write_tensors(folder / WEIGHTS, model.state_dict())
    found, tree = _scan_and_tree(setup, readings)
    write_tensors(folder / SCAN, asdict(found))
    write_json(folder / TREE, asdict(tree))
    write_tensors(folder / SEEN, {"digests": torch.from_numpy(setup.train.samples.digests())})
    if setup.recipe.thumbnails:
        write_tensors(folder / EXAMPLES, asdict(collect_examples(model, setup.train, found)))
    Names().write(folder / NAMES)
    write_history(folder, history)
    return all_measures(model, setup.test, setup.manifest, found, tree, setup.recipe.interpreter.threshold)[0]


def _scan_and_tree(setup: Setup, readings: Readings) -> tuple[Scan, Tree]:
    """One pass over the training images serves both: the tree is fitted to a sample set aside on the way."""
    head = setup.model.head
    images = setup.train
    attributes, classes = head.shape
    wanted = torch.zeros(len(images), dtype=torch.bool)
    wanted[sample_indices(len(images), min(TREE_IMAGES, TREE_VALUES // attributes), setup.recipe.seed)] = True
    collector = Collector(images.labels, wanted)
    found = scan(collector.watching(readings), head, images.labels, top=12 if head.numel() < 50_000 else 3)
    sample = collector.readout()
    tree = Tree.fit(sample.activations, sample.predicted, setup.recipe.interpreter.tree_depth, leaves=2 * classes)
    return found, tree
