"""What `train` and `posthoc` share: from a job to a finished run folder, resumable at any moment.

A training alone of the engine's work writes as it goes, since a run is its result.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from flint_cli.config.recipe_files import validate
from flint_cli.engine.finishing import finish, write_history
from flint_cli.run.folders import claimed
from flint_cli.run.format import CHECKPOINT, MANIFEST, METRICS, RECIPE, read_documents
from flint_cli.run.measures import TrainingMeasures
from flint_cli.run.run import Run
from flint_cli.run.scan import Readings
from flint_cli.support.distributed import from_first, rank, wait_for_all
from flint_cli.support.files import write_json, write_text
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors
from flint_cli.support.yaml_text import dump_yaml
from flint_cli.training.feed import Feed
from flint_cli.training.loop import Trainer
from flint_cli.training.resuming import check_unchanged, continuing
from flint_cli.training.setup import Job, Setup, set_up
from flint_cli.training.start import starts_from_clusters


@dataclass(frozen=True)
class TrainOptions:
    folder: Path
    device: torch.device
    resume: bool = False


@dataclass(frozen=True)
class Prepared:
    """What to train, its batches, a way to read all the training images afterwards, and any early warnings."""

    setup: Setup
    feed: Feed
    readings: Callable[[str], Readings]
    warnings: list[str] = field(default_factory=list)


Prepare = Callable[[Setup, Path | None], AbstractContextManager[Prepared]]


def fit(job: Job, options: TrainOptions, prepare: Prepare) -> Run | None:
    """Train and store the run. Under torchrun only the first process stores or returns one."""
    folder = options.folder
    first = rank() == 0
    with ExitStack() as stack:
        if first:
            stack.enter_context(claimed(folder, options.resume))
        if options.resume:
            job = continuing(job, folder)
        setup = set_up(job, options.device)
        if first and options.resume and any((folder / name).exists() for name in (CHECKPOINT, METRICS)):
            check_unchanged(folder, _as_begun(job, setup, folder))
        if from_first((folder / METRICS).exists()):
            log.info(f"{folder} is already finished.")
        else:
            fit_setup(setup, folder, prepare)
    if not first:
        return None
    run = Run(folder, options.device, job.module, job.trusted)
    run.images_in_memory = job.images
    return run


def fit_setup(setup: Setup, folder: Path, prepare: Prepare) -> None:
    """Train `setup` in a folder that the first process has claimed, going on from any checkpoint there."""
    first = rank() == 0
    if first and not (folder / CHECKPOINT).exists():
        describe(folder, setup)
    with prepare(setup, folder if first else None) as prepared:
        if first:
            describe(folder, prepared.setup)
        _train(folder, prepared)


def _as_begun(job: Job, setup: Setup, folder: Path) -> Setup:
    """`setup` with the number of attributes that the folder's training found, unless the recipe gives one."""
    if job.recipe.interpreter.attributes or not starts_from_clusters(setup):
        return setup
    recipe = setup.recipe.model_copy(deep=True)
    stored = validate(read_documents(folder).recipe, str(folder / RECIPE))
    recipe.interpreter.attributes = stored.interpreter.attributes
    return replace(setup, recipe=recipe)


def describe(folder: Path, setup: Setup) -> None:
    write_json(folder / MANIFEST, setup.manifest.model_dump(mode="json"))
    write_text(folder / RECIPE, dump_yaml(setup.recipe.model_dump(mode="json")))


def _train(folder: Path, prepared: Prepared) -> None:
    first = rank() == 0
    setup = prepared.setup
    trainer = Trainer(setup.model, prepared.feed, setup.recipe)
    checkpoint = folder / CHECKPOINT
    started = time.perf_counter()
    if state := from_first(read_tensors(checkpoint) if first and checkpoint.exists() else None):
        trainer.restore(state)
        started -= float(state.get("seconds", 0))
        log.info(f"Resuming after epoch {len(trainer.history)}.")
    for _ in trainer.epochs():
        if first:
            write_tensors(checkpoint, trainer.state() | {"seconds": torch.tensor(time.perf_counter() - started)})
            write_history(folder, trainer.history)
    wait_for_all()  # No process may exit while its last exchange is still being cleared away.
    if not first:
        return
    seconds = time.perf_counter() - started
    measures = finish(folder, setup, prepared.readings("Finding relevance"), trainer.history)
    for warning in measures.warnings:
        log.warning(warning)
    additions = {
        "warnings": prepared.warnings + measures.warnings,
        "classifier_warnings": prepared.warnings,
        "training_seconds": round(seconds, 1),
    }
    stored = TrainingMeasures.model_validate(dict(measures) | additions)
    write_json(folder / METRICS, stored.to_dict())
    checkpoint.unlink()
