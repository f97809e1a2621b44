"""Writing a result's files: all or none, over nothing but its own earlier ones, and with no path that must not leak."""

from collections.abc import Callable
from pathlib import Path

from flint_cli.run.privacy import without_paths
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, value_digest, writing_to
from flint_cli.support.ownership import ADVICE, check_replaceable, commit, is_run, staged

TEXT_SUFFIXES = (".json", ".csv", ".md", ".html", ".htm")


def save_files(
    write: Callable[[Path], Json], folder: Path, runs: list[Run], fingerprint: str | None, force: bool
) -> Json:
    """`write(folder)`, for a result of the `runs` on the images with this `fingerprint`."""
    if not force and runs and is_run(folder) and not any(folder.samefile(run.path) for run in runs):
        raise InputError(f"{folder} is another run than {runs[0].path}. {ADVICE} its results.")
    inputs = inputs_digest(runs, fingerprint)
    with staged() as stage:
        with writing_to(stage):
            files = write(folder)
        for path, new in stage.files.items():
            if path.suffix.lower() in TEXT_SUFFIXES and not all(run.recipe.thumbnails for run in runs):
                new.write_bytes(without_paths(new.read_bytes().decode(), runs, [folder]).encode())
        if not force:
            check_replaceable(stage, inputs, lambda path: _presumed_inputs(path, runs, fingerprint))
        commit(stage, inputs)
    return files


def inputs_digest(runs: list[Run], fingerprint: str | None) -> str:
    """A result without images, such as a page whose data are gone, stands for that of the test images."""
    images = runs[0].splits.get(fingerprint, fingerprint) if runs and fingerprint else fingerprint or "test"
    return value_digest([[run.weights_digest for run in runs], images])


def _presumed_inputs(path: Path, runs: list[Run], fingerprint: str | None) -> str | None:
    """What lies in a run from before the ledgers counts as of its own images, but for code, which people edit."""
    if not runs or runs[0].manifest.has_ledgers or path.suffix == ".py":
        return None
    if not path.resolve().is_relative_to(runs[0].path.resolve()):
        return None
    return inputs_digest(runs, fingerprint if fingerprint in runs[0].splits else None)
