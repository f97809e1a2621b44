"""Finding a finished run, and claiming a folder for a new one."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from flint_cli.run.format import CHECKPOINT, MANIFEST, METRICS, RUN_FILES, WEIGHTS
from flint_cli.support.errors import InputError
from flint_cli.support.ownership import ADVICE, is_run, written_by_flint

RUNS = Path("runs")
LOCK = ".lock"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped work that can be resumed in `folder`."""

    def __init__(self, folder: Path):
        super().__init__(f"The unfinished run is in {folder}.")
        self.folder = folder


class NotRankZero(Exception):
    """This process has done its share of the work, and rank zero has the result."""


def find_run(given: Path | None, must_be_named: bool = False) -> Path:
    """The given folder, else FLINT_RUN, else the newest finished run under ./runs."""
    if named := given or os.environ.get("FLINT_RUN"):
        return Path(named).expanduser()
    if must_be_named:
        raise InputError("A gate needs its run named with --run DIR or FLINT_RUN, so that an old run cannot pass it.")
    if finished := [path for path in RUNS.glob(f"*/{METRICS}") if path.with_name(MANIFEST).exists()]:
        return _newest(finished).parent
    raise InputError("There is no finished run under ./runs. Pass --run DIR, or try: flint train --recipe demo")


def folder_for_training(given: Path | None, label: str, resume: bool) -> Path:
    """The given folder; when resuming, the newest unfinished run; else a new folder under ./runs."""
    if given:
        return given.expanduser()
    unfinished = [path for path in RUNS.glob(f"*/{MANIFEST}") if not path.with_name(METRICS).exists()]
    unfinished = [path for path in unfinished if is_run(path.parent)]
    if resume and unfinished:
        return _newest(unfinished).parent
    RUNS.mkdir(exist_ok=True)
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextlib.contextmanager
def claimed(folder: Path, resume: bool, force: bool = False) -> Iterator[None]:
    """Hold `folder` for one training. The system lets go of the lock however the process ends."""
    from filelock import FileLock, Timeout

    if folder.is_file():
        raise InputError(f"--out {folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if not force and _holds_other_files(folder):
        raise InputError(f"{folder} holds other files and is not a run. {ADVICE} those of the same names.")
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another training is using {folder}. Wait for it, or choose another --out.") from None
    try:
        if not resume and not force and (folder / METRICS).exists():
            raise InputError(f"{folder} holds a finished run, which is never overwritten unasked. {ADVICE} it.")
        if not resume and not force and (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} holds an unfinished run. Add --resume, or choose another --out.")
        for leftover in folder.rglob(".*.partial") if is_run(folder) else ():
            leftover.unlink()
        yield
    finally:
        lock.release()
        if {path.name for path in folder.iterdir()} <= {LOCK}:
            (folder / LOCK).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                folder.rmdir()


def clear_run(folder: Path) -> None:
    """Delete the run in `folder` and its results, for --force. What flint did not write, and decisions, stay."""
    for place in [folder, *(path for path in folder.rglob("*") if path.is_dir() and not _in_inner_run(path, folder))]:
        for path in written_by_flint(place, list(place.iterdir())):
            path.unlink()
    # The metrics go first, so that an interruption leaves no run that looks finished.
    for pattern in RUN_FILES if is_run(folder) else (METRICS, CHECKPOINT):
        for path in folder.glob(pattern):
            path.unlink()


def _in_inner_run(path: Path, folder: Path) -> bool:
    return any(is_run(place) for place in (path, *path.parents) if place != folder and place.is_relative_to(folder))


def _holds_other_files(folder: Path) -> bool:
    if not is_run(folder):
        return any(not path.name.startswith(".") for path in folder.iterdir())
    # A training writes its weights last, so without these two they are somebody else's.
    return (folder / WEIGHTS).exists() and not any((folder / name).exists() for name in (CHECKPOINT, METRICS))


def _newest(paths: list[Path]) -> Path:
    return max(paths, key=lambda path: (path.stat().st_mtime_ns, path))
