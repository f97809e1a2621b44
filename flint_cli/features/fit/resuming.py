"""Whether a training is still the one that its folder began."""

from dataclasses import replace
from pathlib import Path

from flint_cli.config.paths import kind_of
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import flat_settings, is_set, validate, with_settings
from flint_cli.features.fit.budget import BUDGETED
from flint_cli.features.fit.job import Job, Setup
from flint_cli.run.format import CHECKPOINT, METRICS, RECIPE, read_documents
from flint_cli.run.manifest import Manifest
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.errors import listing
from flint_cli.support.files import Json
from flint_cli.support.ownership import OtherInputs, is_run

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


def continuing(job: Job, folder: Path) -> Job:
    """`job` as it goes on with `folder`. Its data have been read, whatever the defaults."""
    stored = from_rank_zero(_begun_with(folder) if rank() == 0 else None)
    if stored is None:
        return job
    begun, found = stored
    recipe = with_settings(job.recipe, {key: value for key, value in found.items() if not is_set(job.recipe, key)})
    recipe.data.classes = recipe.data.classes or begun.data.classes
    recipe.model.task = recipe.model.task or begun.model.task
    if recipe.train.sample == "auto":
        recipe.train.sample = begun.train.sample
    if job.deadline.is_set:
        for section, name in (key.split(".") for key in BUDGETED):
            setattr(getattr(recipe, section), name, getattr(getattr(begun, section), name))
    return replace(job, recipe=recipe, is_begun=True, begun_in=folder, found=found)


def check_unchanged(folder: Path, setup: Setup) -> None:
    documents = read_documents(folder)
    before = Manifest.model_validate(documents.manifest)
    now = setup.manifest
    stored = validate(documents.recipe, str(folder / RECIPE))
    old = flat_settings(stored)
    new = flat_settings(setup.recipe)
    moved_code = kind_of(before.model.name) == kind_of(now.model.name) == "file"
    free = FREE_ON_RESUME | ({"model.name"} if moved_code else set())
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
        raise OtherInputs(f"{message} {documents.data_note}".rstrip() if is_other_data else message)


def _begun_with(folder: Path) -> tuple[Recipe, Json] | None:
    """The folder's recipe, and the settings in it that were found on the images."""
    if not is_begun(folder):
        return None
    documents = read_documents(folder)
    return validate(documents.recipe, str(folder / RECIPE)), Manifest.model_validate(documents.manifest).found


def begun_attributes(folder: Path | None) -> int | None:
    """How many attributes the folder's training has."""
    begun = _begun_with(folder) if folder else None
    return begun[0].interpreter.attributes if begun else None


def is_begun(folder: Path) -> bool:
    return is_run(folder) and any((folder / name).exists() for name in (CHECKPOINT, METRICS))
