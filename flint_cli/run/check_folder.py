"""The folder of a check that was given none. Nothing here imports torch."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from flint_cli.config.model_names import kind_of
from flint_cli.config.recipe import Recipe
from flint_cli.run.folders import RUNS


def check_folder(recipe: Recipe, budget: str | None = None) -> Path:
    """The same while the settings and files are, so that the same command resumes, and a new model starts afresh."""
    name = recipe.model.name or ""
    model = {"file": name.rpartition(":")[0], "folder": name}.get(kind_of(name))
    digest = hashlib.sha256(repr((recipe.model_dump(), budget)).encode(errors="backslashreplace"))
    for path in filter(None, (model, recipe.model.weights, recipe.data.path)):
        for file in sorted(_files(Path(path))):
            status = file.stat()
            digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode(errors="backslashreplace"))
    return RUNS / f"check-{digest.hexdigest()[:8]}"


def _files(path: Path) -> Iterator[Path]:
    """Without the runs that lie inside it, which the check itself changes."""
    runs = RUNS.resolve()
    holds_runs = runs.is_relative_to(path)
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file() and not (holds_runs and file.is_relative_to(runs)):
            yield file
