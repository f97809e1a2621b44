"""What a run stores once its training has ended."""

from dataclasses import asdict
from pathlib import Path

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.diagnosis import metric_warnings
from flint_cli.engine.metrics import all_measures
from flint_cli.engine.shift import shift_behind
from flint_cli.run.examples import collect_examples
from flint_cli.run.format import EXAMPLES, HISTORY, NAMES, SCAN, SEEN, TREE, WEIGHTS
from flint_cli.run.measures import Measures
from flint_cli.run.names import Names
from flint_cli.run.readout import Collector, kept_images
from flint_cli.run.results import write_readout
from flint_cli.run.scan import Readings, scan
from flint_cli.run.tree import Tree
from flint_cli.support.files import write_csv, write_json
from flint_cli.support.tensor_files import write_tensors
from flint_cli.training.objective import STATISTICS
from flint_cli.training.setup import Setup


def write_history(folder: Path, history: list[list[float]]) -> None:
    write_csv(folder / HISTORY, ["epoch", *STATISTICS], ([epoch, *row] for epoch, row in enumerate(history, 1)))


def finish(folder: Path, setup: Setup, readings: Readings, history: list[list[float]]) -> Measures:
    """Write all but metrics.json, and return the measures that go in it. `readings` are of the training images."""
    model = setup.model
    write_tensors(folder / WEIGHTS, model.state_dict())
    # One pass over the training images serves the scan and the tree, which is fitted to a sample kept on the way.
    collector = _collector(setup, setup.train)
    top = 12 if model.head.numel() < 50_000 else 3
    found = scan(collector.watching(readings), model.head, setup.train.labels, top)
    sample = collector.readout()
    sample = sample[sample.is_finite]
    leaves = 2 * len(setup.manifest.classes)
    tree = Tree.fit(sample.activations, sample.predicted, setup.recipe.interpreter.tree_depth, leaves)
    write_tensors(folder / SCAN, asdict(found))
    write_json(folder / TREE, asdict(tree))
    write_tensors(folder / SEEN, {"digests": torch.from_numpy(setup.train.samples.digests())})
    if setup.recipe.thumbnails:
        write_tensors(folder / EXAMPLES, asdict(collect_examples(model, setup.train, found)))
    Names().write(folder / NAMES)
    write_history(folder, history)
    tested = _collector(setup, setup.test)
    threshold = setup.recipe.interpreter.threshold
    measures, _ = all_measures(model, setup.test, setup.manifest, found, tree, threshold, tested)
    write_readout(folder, "train", setup.train, sample)
    write_readout(folder, "test", setup.test, tested.readout())
    warnings = metric_warnings(measures, shift_behind(sample, tested.readout(), setup.manifest.classes))
    return measures.model_copy(update={"warnings": warnings})


def _collector(setup: Setup, images: ImageSet) -> Collector:
    return Collector(images.labels, kept_images(len(images), len(setup.model.head), setup.recipe.seed))
