"""A training from recipe to finished run folder, resumable at any moment."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flint_cli.data.sources import sample_indices
from flint_cli.engine.diagnosis import accuracy_warnings
from flint_cli.engine.distributed import from_first, rank, wait_for_all
from flint_cli.engine.examples import collect_examples
from flint_cli.engine.feed import Feed
from flint_cli.engine.objective import STATISTICS
from flint_cli.engine.scan import Readings, Scan, read_images, scan
from flint_cli.engine.tap_cache import TapCache
from flint_cli.engine.train import Trainer
from flint_cli.engine.tree import Tree
from flint_cli.errors import InputError, listing
from flint_cli.files import write_csv, write_json, write_text
from flint_cli.manifest import read_manifest
from flint_cli.models.flint import Reading
from flint_cli.names import Names
from flint_cli.progress import log
from flint_cli.recipe_files import flat_settings, validate
from flint_cli.render.curves import training_curves
from flint_cli.render.drawing import save_picture
from flint_cli.run_folders import CHECKPOINT, MANIFEST, METRICS, RECIPE, WEIGHTS, claimed
from flint_cli.runs import EXAMPLES, NAMES, SCAN, TREE, Run
from flint_cli.tensor_files import read_tensors, write_tensors
from flint_cli.workflows.measures import all_measures
from flint_cli.workflows.setup import Job, Setup, set_up
from flint_cli.yaml_text import dump_yaml, read_mapping

# These say where things are or how they are fetched. The data and weights are compared by their digests.
FREE_ON_RESUME = {"description", "data.path", "data.workers", "data.memory_mb", "model.weights"}
TREE_VALUES = 10_000_000
TREE_IMAGES = 20_000


def fit(job: Job, folder: Path, device: torch.device, resume: bool = False) -> dict[str, Any]:
    """Train, store the run and return its metrics. Under torchrun only the first process stores or returns any."""
    first = rank() == 0
    with ExitStack() as stack:
        if first:
            stack.enter_context(claimed(folder, resume))
        setup = set_up(job, device)
        if first and resume and any((folder / name).exists() for name in (CHECKPOINT, METRICS)):
            _check_unchanged(folder, setup)
        if from_first((folder / METRICS).exists()):
            log.info(f"{folder} is already finished.")
            return Run(folder, device).metrics if first else {}
        if first:
            write_json(folder / MANIFEST, setup.manifest.model_dump(mode="json"))
            write_text(folder / RECIPE, dump_yaml(setup.recipe.model_dump(mode="json")))
        cache, warnings = None, []
        if job.posthoc:
            cache = TapCache(setup.model, setup.train, setup.recipe, folder if first else None)
            stack.enter_context(closing(cache))
            warnings = _check_classifier(setup, cache.predicted[: len(setup.train)])
        trainer = Trainer(setup.model, Feed(setup.train, setup.recipe, cache), setup.recipe)
        checkpoint = folder / CHECKPOINT
        if state := from_first(read_tensors(checkpoint) if first and checkpoint.exists() else None):
            trainer.restore(state)
            log.info(f"Resuming after epoch {len(trainer.history)}.")
        started = time.perf_counter()
        for _ in trainer.epochs():
            if first:
                write_tensors(checkpoint, trainer.state())
                rows = ([epoch, *row] for epoch, row in enumerate(trainer.history, 1))
                write_csv(folder / "history.csv", ["epoch", *STATISTICS], rows)
        wait_for_all()  # No process may exit while its last exchange is still being cleared away.
        if not first:
            return {}
        seconds = time.perf_counter() - started
        metrics = _finish(folder, setup, cache, trainer.history)
        for warning in metrics["warnings"]:
            log.warning(warning)
        metrics |= {"warnings": warnings + metrics["warnings"], "classifier_warnings": warnings}
        metrics["training_seconds"] = round(seconds, 1)
        write_json(folder / METRICS, metrics)
        checkpoint.unlink()
        return metrics


def _check_unchanged(folder: Path, setup: Setup) -> None:
    before, now = read_manifest(folder / MANIFEST), setup.manifest
    stored = validate(read_mapping(folder / RECIPE), str(folder / RECIPE))
    old, new = flat_settings(stored), flat_settings(setup.recipe)
    changes = [f"{key} was {old[key]}" for key in new if key not in FREE_ON_RESUME and old[key] != new[key]]
    if before.mode != now.mode:
        changes.append(f"it was a {before.mode} training")
    if before.data.fingerprints != now.data.fingerprints or before.classes != now.classes:
        changes.append("the data have changed")
    if not changes and before.model.starting_weights != now.model.starting_weights:
        changes.append("the model's weights have changed")
    if changes:
        raise InputError(f"Cannot resume {folder}: {listing(changes, 6)}. Undo that, or start afresh in another --out.")


def _check_classifier(setup: Setup, predicted: Tensor) -> list[str]:
    labels, warnings = setup.train.labels.cpu(), []
    if setup.train.samples.labelled:
        log.info(f"The predictor's accuracy on the training images is {(predicted == labels).float().mean():.1%}.")
        warnings = accuracy_warnings(predicted, labels, setup.manifest.classes)
    if setup.manifest.data.held_out:
        warnings.append("The test images were held out here; the predictor may have trained on them.")
    for warning in warnings:
        log.warning(warning)
    return warnings


def _finish(folder: Path, setup: Setup, cache: TapCache | None, history: list[list[float]]) -> dict[str, Any]:
    """Write all but metrics.json."""
    model, recipe = setup.model, setup.recipe
    write_tensors(folder / WEIGHTS, model.state_dict())
    found, tree = _scan_and_tree(setup, cache)
    write_tensors(folder / SCAN, asdict(found))
    write_json(folder / TREE, asdict(tree))
    if recipe.thumbnails:
        write_tensors(folder / EXAMPLES, asdict(collect_examples(model, setup.train, found)))
    Names().write(folder / NAMES)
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
