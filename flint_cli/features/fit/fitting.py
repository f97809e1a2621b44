"""What `train` and `posthoc` share: from a job to a finished run folder, resumable at any moment.

A training alone of the engine's work writes as it goes, since a run is its result.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import torch

from flint_cli.config.paths import relative_to
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.finishing import finish, write_history
from flint_cli.features.fit.job import Job, Setup
from flint_cli.features.fit.loop import Trainer
from flint_cli.features.fit.resuming import begun_with, resumed
from flint_cli.features.fit.setup import set_up
from flint_cli.run.folders import claimed, clear_run
from flint_cli.run.format import CHECKPOINT, HEAD, MANIFEST, METRICS, RECIPE, convert_paths
from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.support.distributed import from_rank_zero, match_first, rank, wait_for_all
from flint_cli.support.files import write_json, write_text
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero, together
from flint_cli.support.tensor_files import read_tensors, write_tensors
from flint_cli.support.yaml_text import dump_yaml


@dataclass(frozen=True)
class TrainOptions:
    folder: Path
    device: torch.device
    resume: bool = False
    force: bool = False


@dataclass(frozen=True)
class Prepared:
    """What to train, its batches, a way to read the images fitted to afterwards, and any early warnings."""

    setup: Setup
    feed: Feed
    readings: Callable[[str], Iterable[Predictions]]
    warnings: list[str] = field(default_factory=list)


# Each that it gives is trained before the next is asked for, and the last becomes the run.
Prepare = Callable[[Setup, Path | None], Iterator[Prepared]]


def fit(job: Job, options: TrainOptions, prepare: Prepare) -> Run | None:
    """Train and store the run. Under torchrun only the first process stores or returns one."""
    folder = options.folder
    first = rank() == 0
    with together(), ExitStack() as stack:
        if first:
            stack.enter_context(claimed(folder, options.resume, options.force))
        setup = resumed(job, folder, options.device, options.force) if options.resume else None
        if setup is None:
            setup = set_up(job, options.device)
            on_rank_zero(lambda: clear_run(folder) if options.force else None)
        if from_rank_zero((folder / METRICS).exists()):
            log.info(f"{folder} is already finished.")
        else:
            fit_setup(setup, folder, prepare)
    if not first:
        return None
    run = Run(folder, options.device, job.module, job.trusted or job.trusts_transform)
    run.images_in_memory = job.images
    return run


def fit_setup(setup: Setup, folder: Path, prepare: Prepare) -> None:
    """Train `setup` in a folder that the first process has claimed, going on from any checkpoint there."""
    first = rank() == 0
    checkpoint = folder / CHECKPOINT
    with together():
        setup.manifest.data.fitted = on_rank_zero(
            lambda: begun_with(folder)[1].data.fitted if checkpoint.exists() else None
        )
        if first and not checkpoint.exists():
            describe(folder, setup)
        seconds = 0.0
        for number, prepared in enumerate(prepare(setup, folder if first else None)):
            if first and number:
                checkpoint.unlink()
            if first:
                describe(folder, prepared.setup)
            history, seconds = _train(folder, prepared, seconds)
        if first:
            describe(folder, prepared.setup)  # Merging may have left fewer attributes.
        finish(folder, prepared.setup, prepared.readings("Finding relevance"), history, prepared.warnings, seconds)
    wait_for_all()  # No process may exit while its last exchange is still being cleared away.


def describe(folder: Path, setup: Setup) -> None:
    manifest = setup.manifest.model_dump(mode="json")
    recipe = setup.recipe.model_dump(mode="json")
    if not setup.recipe.thumbnails:
        convert_paths(manifest, recipe, relative_to(folder))
    write_json(folder / MANIFEST, manifest)
    write_text(folder / RECIPE, dump_yaml(recipe))
    if (head := setup.model.predictor.head) and setup.manifest.mode == "posthoc":
        write_tensors(folder / HEAD, head.state_dict())  # As --head reads it.


def _train(folder: Path, prepared: Prepared, spent: float) -> tuple[list[list[float]], float]:
    """Returns the history, and the seconds of training with those `spent` before."""
    first = rank() == 0
    setup = prepared.setup
    trainer = Trainer(setup.model, prepared.feed, setup.recipe)
    checkpoint = folder / CHECKPOINT
    started = time.perf_counter() - spent
    if state := from_rank_zero(read_tensors(checkpoint) if first and checkpoint.exists() else None):
        trainer.restore(state)
        started -= float(state.get("seconds", 0))
        log.info(f"Resuming after epoch {len(trainer.history)}.")
    for _ in trainer.epochs():
        if first:
            write_tensors(checkpoint, trainer.state() | {"seconds": torch.tensor(time.perf_counter() - started)})
            write_history(folder, trainer.history)
    if not setup.model.predictor.frozen:
        match_first(setup.model)
    return trainer.history, time.perf_counter() - started
