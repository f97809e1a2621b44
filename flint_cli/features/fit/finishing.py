"""What a run stores once its training has ended."""

import csv
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import torch

from flint_cli.classifiers.answers import signature
from flint_cli.data.samples import sample_indices
from flint_cli.features.evaluate import all_measures, metric_warnings, shift_behind, usual_deletion_images
from flint_cli.features.fit.job import Setup
from flint_cli.features.fit.objective import STATISTICS
from flint_cli.output.pictures.curves import training_curves
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.run.format import CHECKPOINT, EXAMPLES, HISTORY, METRICS, NAMES, SCAN, SEEN, SIGNATURE, TREE, WEIGHTS
from flint_cli.run.manifest import setup_digest
from flint_cli.run.measures import TrainingMeasures
from flint_cli.run.names import Names
from flint_cli.run.predictions import MOST_IMAGES, Collector, Predictions
from flint_cli.run.run import Run
from flint_cli.run.scan import collect_examples, scan
from flint_cli.run.scored import write_predictions
from flint_cli.run.tree import Tree
from flint_cli.support.files import read_text, write_csv, write_json, writing_to
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.tensor_files import write_tensors

# Activations that the tree is fitted to.
TREE_VALUES = 10_000_000
# Under a budget, deletion and removal get one test image in this many, or the fewest that can show anything.
BUDGETED_DELETION = 40
FEWEST_DELETED = 24


def write_history(folder: Path, history: list[list[float]]) -> None:
    write_csv(folder / HISTORY, ["epoch", *STATISTICS], ([epoch, *row] for epoch, row in enumerate(history, 1)))


def save_curves(run: Run) -> Path:
    rows = list(csv.DictReader(read_text(run.path / HISTORY).splitlines()))
    history = {column: [float(row[column]) for row in rows] for column in rows[0]}
    with writing_to(None):
        return save_picture(run.path / "training.png", training_curves(history))


def finish(
    folder: Path,
    setup: Setup,
    parts: Iterable[Predictions],
    history: list[list[float]],
    early: list[str],
    seconds: float,
) -> None:
    """`parts` are of the images fitted to, and the `early` warnings are about the classifier."""
    model = setup.model
    recipe = setup.recipe
    # One pass over those images serves the scan and the tree, which is fitted to a sample kept on the way.
    collector = Collector(setup.manifest.data.fitted or len(setup.train), len(model.head), recipe.seed, MOST_IMAGES)
    found = scan(collector.watching(parts), model.head, 12 if model.head.numel() < 50_000 else 3)
    sample = collector.predictions()
    rows = sample_indices(len(sample), TREE_VALUES // len(model.head), recipe.seed)
    leaves = 2 * len(setup.manifest.answers)
    tree = Tree.fit(sample.activations[rows], sample.predicted[rows], recipe.interpreter.tree_depth, leaves)
    examples = collect_examples(model, setup.train, found) if recipe.thumbnails else None
    labels = setup.train.labels.cpu()
    seen = {"digests": torch.from_numpy(setup.train.digests), "class_sizes": labels[labels >= 0].bincount()}
    if setup.leaked is not None:
        seen["leaked"] = torch.from_numpy(setup.test.digests[setup.leaked])
    tested = Collector(len(setup.test), len(model.head), recipe.seed)
    deleted = usual_deletion_images(setup.manifest)
    if setup.manifest.data.listed and recipe.data.test_limit:
        deleted = min(deleted, max(len(setup.test) // BUDGETED_DELETION, FEWEST_DELETED))
    threshold = recipe.interpreter.threshold
    measures, _ = all_measures(model, setup.test, setup.manifest, found, tree, threshold, tested, deleted)
    predictions = tested.predictions()

    def write() -> None:
        identity = setup_digest(folder, setup.manifest.model.code)
        write_tensors(folder / SIGNATURE, {"logits": signature(model.predictor, setup.train.preprocessing)})
        write_tensors(folder / WEIGHTS, model.state_dict())
        write_tensors(folder / SCAN, asdict(found))
        write_json(folder / TREE, asdict(tree))
        write_tensors(folder / SEEN, seen)
        if examples:
            write_tensors(folder / EXAMPLES, asdict(examples))
        Names().write(folder / NAMES)
        write_history(folder, history)
        write_predictions(folder, "train", setup.train, sample, identity)
        write_predictions(folder, "test", setup.test, predictions, identity)
        warnings = metric_warnings(measures, shift_behind(sample, predictions, setup.manifest.classes))
        for warning in warnings:
            log.warning(warning)
        own = {"warnings": early + warnings, "classifier_warnings": early, "training_seconds": round(seconds, 1)}
        # Written last, as it marks the run as finished.
        write_json(folder / METRICS, TrainingMeasures.model_validate(dict(measures) | own).to_dict())
        (folder / CHECKPOINT).unlink()

    on_rank_zero(write)
