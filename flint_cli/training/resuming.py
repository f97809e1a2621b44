"""Whether a training is still the one that its folder began."""

from pathlib import Path

from flint_cli.config.model_names import kind_of
from flint_cli.config.recipe_files import flat_settings, validate
from flint_cli.run.format import RECIPE, read_documents
from flint_cli.run.manifest import Manifest
from flint_cli.support.errors import InputError, listing
from flint_cli.training.setup import Setup

# These say where things are or how they are fetched. The data and weights are compared by their digests.
FREE_ON_RESUME = {"description", "data.path", "data.workers", "data.memory_mb", "model.weights", "train.cache_mb"}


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
    if before.mode != now.mode:
        changes.append(f"it was a {before.mode} training")
    if before.data.fingerprints != now.data.fingerprints or before.classes != now.classes:
        changes.append("the data have changed")
    if files := before.model.changed_files(now.model.code):
        changes.append(f"the model's code has changed ({listing(files, 3)})")
    if not changes and before.model.starting_weights != now.model.starting_weights:
        changes.append("the model's weights have changed")
    if changes:
        raise InputError(f"Cannot resume {folder}: {listing(changes, 6)}. Undo that, or start afresh in another --out.")
