"""From a job to a finished run folder, or on from where the same job stopped."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from flint_cli.config.paths import kind_of
from flint_cli.config.recipe_files import flat_settings, is_set, with_settings
from flint_cli.features.fit.budget import BUDGETED
from flint_cli.features.fit.job import Job, Setup
from flint_cli.features.fit.joint import train_jointly
from flint_cli.features.fit.post_hoc import interpret
from flint_cli.features.fit.setup import set_up
from flint_cli.features.fit.training import begun_with
from flint_cli.run.folders import claimed, clear_run
from flint_cli.run.format import CHECKPOINT, METRICS, read_documents
from flint_cli.run.run import Run
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.errors import listing
from flint_cli.support.ownership import OtherInputs, is_run
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero, together

# These say where things are or how they are fetched. The data and weights are compared by their digests.
FREE_ON_RESUME = {
    "description",
    "data.path",
    "data.search",
    "data.workers",
    "data.memory_mb",
    "data.inference_batch",
    "model.weights",
    "model.head",
    "train.cache_mb",
}


def train(job: Job, folder: Path, device: torch.device, resume: bool, force: bool) -> Run | None:
    """Train and store the run. Under torchrun only the first process stores or returns one."""
    with together(), ExitStack() as stack:
        if rank() == 0:
            stack.enter_context(claimed(folder, resume, force))
        setup = _resumed(job, folder, device, force) if resume else None
        if setup is None:
            setup = set_up(job, device)
            on_rank_zero(lambda: clear_run(folder) if force else None)
        if from_rank_zero((folder / METRICS).exists()):
            log.info(f"{folder} is already finished.")
        elif job.posthoc:
            interpret(setup, folder)
        else:
            train_jointly(setup, folder)
    if rank():
        return None
    run = Run(folder, device, job.module, job.trusted or job.trusts_transform)
    run.images_in_memory = job.images
    return run


def _resumed(job: Job, folder: Path, device: torch.device, force: bool) -> Setup | None:
    """The training that the folder began, if there is one. With `force`, one that differs gives way."""
    if not on_rank_zero(lambda: is_run(folder) and any((folder / name).exists() for name in (CHECKPOINT, METRICS))):
        return None
    setup = set_up(_continuing(job, folder), device)
    try:
        on_rank_zero(lambda: _check_unchanged(folder, setup))
    except OtherInputs:
        if not force:
            raise
        return None
    return setup


def _continuing(job: Job, folder: Path) -> Job:
    """`job` with what the folder's training found, or chose for its budget."""
    begun, manifest = on_rank_zero(lambda: begun_with(folder))
    found = manifest.found
    recipe = with_settings(job.recipe, {key: value for key, value in found.items() if not is_set(job.recipe, key)})
    recipe.data.classes = recipe.data.classes or begun.data.classes
    recipe.model.task = recipe.model.task or begun.model.task
    if recipe.train.sample == "auto":
        recipe.train.sample = begun.train.sample
    if job.deadline.is_set:
        for section, name in (key.split(".") for key in BUDGETED):
            setattr(getattr(recipe, section), name, getattr(getattr(begun, section), name))
    return replace(job, recipe=recipe, begun_in=folder, found=found)


def _check_unchanged(folder: Path, setup: Setup) -> None:
    stored, before = begun_with(folder)
    now = setup.manifest
    old = flat_settings(stored)
    new = flat_settings(setup.recipe)
    free = set(FREE_ON_RESUME)
    if kind_of(before.model.name) == kind_of(now.model.name) == "file":
        free.add("model.name")  # The code may have moved.
    if setup.finds_attributes:
        free.add("interpreter.attributes")
    changes = [f"{key} was {old[key]}" for key in new if key not in free and old[key] != new[key]]
    if before.earlier_network:
        changes = ["an earlier release began it, with another attribute network"]
    if before.mode != now.mode:
        changes.append(f"it was a {before.mode} training")
    fingerprints = {"train": before.data.fingerprint_of(setup.train), "test": before.data.fingerprint_of(setup.test)}
    is_other_data = before.data.fingerprints != fingerprints or before.classes != now.classes
    if is_other_data:
        changes.append("the data have changed")
    if files := before.model.changed_files(now.model.code):
        changes.append(f"the model's code has changed ({listing(files, 3)})")
    if not changes and not (folder / METRICS).exists() and before.taps != now.taps:
        changes.append(f"its taps were {'; '.join(tap.describe() for tap in before.taps)}")
    if not changes and before.model.starting_weights != now.model.starting_weights:
        changes.append("the model's weights have changed")
    if changes:
        message = f"Cannot resume {folder}: {listing(changes, 6)}. Undo that, or start afresh: in another --out, "
        message += "or in this one with --force."
        raise OtherInputs(f"{message} {read_documents(folder).data_note}".rstrip() if is_other_data else message)
