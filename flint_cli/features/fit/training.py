"""A training in its folder. Alone of the engine's work it writes as it goes, since a run is its result."""

import csv
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import torch

from flint_cli.classifiers.answers import signature
from flint_cli.config.paths import relative_to
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import validate
from flint_cli.data.samples import sample_indices
from flint_cli.features.evaluate import all_measures, metric_warnings, shift_behind, usual_deletion_images
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.job import Setup
from flint_cli.features.fit.loop import Trainer
from flint_cli.features.fit.objective import STATISTICS
from flint_cli.output.pictures.curves import training_curves
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.run import format
from flint_cli.run.manifest import Manifest, setup_digest
from flint_cli.run.measures import TrainingMeasures
from flint_cli.run.names import Names
from flint_cli.run.predictions import MOST_IMAGES, Collector, Predictions
from flint_cli.run.run import Run
from flint_cli.run.scan import collect_examples, scan
from flint_cli.run.scored import write_predictions
from flint_cli.run.tree import Tree
from flint_cli.support.distributed import match_first, rank, wait_for_all
from flint_cli.support.files import read_text, write_csv, write_json, write_text, writing_to
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.tensor_files import read_tensors, write_tensors
from flint_cli.support.yaml_text import dump_yaml

# Activations that the tree is fitted to.
TREE_VALUES = 10_000_000
# Under a budget, deletion and removal get one test image in this many, or the fewest that can show anything.
BUDGETED_DELETION = 40
FEWEST_DELETED = 24


class Training:
    """In a folder that the first process has claimed. It is `begun` if a checkpoint lies there, and goes on from it."""

    def __init__(self, folder: Path, setup: Setup):
        self.folder = folder
        self.checkpoint = folder / format.CHECKPOINT
        self.history: list[list[float]] = []
        self.seconds = 0.0
        self.begun = on_rank_zero(lambda: begun_with(folder) if self.checkpoint.exists() else None)
        if rank() == 0 and not self.begun:
            describe(folder, setup)

    def run(self, setup: Setup, feed: Feed) -> None:
        """Train the interpreter of `setup`, in place of any that was trained before."""
        if rank() == 0:
            if self.history:
                self.checkpoint.unlink()
            describe(self.folder, setup)
        trainer = Trainer(setup.model, feed, setup.recipe)
        started = time.perf_counter() - self.seconds
        if state := on_rank_zero(lambda: read_tensors(self.checkpoint) if self.checkpoint.exists() else None):
            trainer.restore(state)
            started -= float(state.get("seconds", 0))
            log.info(f"Resuming after epoch {len(trainer.history)}.")
        for _ in trainer.epochs():
            if rank() == 0:
                seconds = torch.tensor(time.perf_counter() - started)
                write_tensors(self.checkpoint, trainer.state() | {"seconds": seconds})
                write_history(self.folder, trainer.history)
        if not setup.model.predictor.frozen:
            match_first(setup.model)
        self.history = trainer.history
        self.seconds = time.perf_counter() - started

    def finish(self, setup: Setup, parts: Iterable[Predictions], early: list[str]) -> None:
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

        def write(folder: Path) -> None:
            describe(folder, setup)  # Merging may have left fewer attributes.
            identity = setup_digest(folder, setup.manifest.model.code)
            write_tensors(folder / format.SIGNATURE, {"logits": signature(model.predictor, setup.train.preprocessing)})
            write_tensors(folder / format.WEIGHTS, model.state_dict())
            write_tensors(folder / format.SCAN, asdict(found))
            write_json(folder / format.TREE, asdict(tree))
            write_tensors(folder / format.SEEN, seen)
            if examples:
                write_tensors(folder / format.EXAMPLES, asdict(examples))
            Names().write(folder / format.NAMES)
            write_history(folder, self.history)
            write_predictions(folder, "train", setup.train, sample, identity)
            write_predictions(folder, "test", setup.test, predictions, identity)
            warnings = metric_warnings(measures, shift_behind(sample, predictions, setup.manifest.classes))
            for warning in warnings:
                log.warning(warning)
            seconds = round(self.seconds, 1)
            own = {"warnings": early + warnings, "classifier_warnings": early, "training_seconds": seconds}
            # Written last, as it marks the run as finished.
            write_json(folder / format.METRICS, TrainingMeasures.model_validate(dict(measures) | own).to_dict())
            self.checkpoint.unlink()

        on_rank_zero(lambda: write(self.folder))
        wait_for_all()  # No process may exit while its last exchange is still being cleared away.


def describe(folder: Path, setup: Setup) -> None:
    manifest = setup.manifest.model_dump(mode="json")
    recipe = setup.recipe.model_dump(mode="json")
    if not setup.recipe.thumbnails:
        format.convert_paths(manifest, recipe, relative_to(folder))
    write_json(folder / format.MANIFEST, manifest)
    write_text(folder / format.RECIPE, dump_yaml(recipe))
    if (head := setup.model.predictor.head) and setup.manifest.mode == "posthoc":
        write_tensors(folder / format.HEAD, head.state_dict())  # As --head reads it.


def begun_with(folder: Path) -> tuple[Recipe, Manifest]:
    documents = format.read_documents(folder)
    return validate(documents.recipe, str(folder / format.RECIPE)), Manifest.model_validate(documents.manifest)


def write_history(folder: Path, history: list[list[float]]) -> None:
    write_csv(folder / format.HISTORY, ["epoch", *STATISTICS], ([epoch, *row] for epoch, row in enumerate(history, 1)))


def save_curves(run: Run) -> Path:
    rows = list(csv.DictReader(read_text(run.path / format.HISTORY).splitlines()))
    history = {column: [float(row[column]) for row in rows] for column in rows[0]}
    with writing_to(None):
        return save_picture(run.path / "training.png", training_curves(history))
