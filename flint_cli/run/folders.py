"""Finding a finished run, and claiming a folder for a new one."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from flint_cli.run.format import CHECKPOINT, MANIFEST, METRICS
from flint_cli.support.errors import InputError

RUNS = Path("runs")
LOCK = ".lock"


def find_run(given: Path | None, must_be_named: bool = False) -> Path:
    """The given folder, else FLINT_RUN, else the newest finished run under ./runs."""
    if named := given or os.environ.get("FLINT_RUN"):
        return Path(named).expanduser()
    if must_be_named:
        raise InputError("A gate needs its run named with --run DIR or FLINT_RUN, so that an old run cannot pass it.")
    if finished := list(RUNS.glob(f"*/{METRICS}")):
        return _newest(finished).parent
    raise InputError("There is no finished run under ./runs. Pass --run DIR, or try: flint train --recipe demo")


def folder_for_training(given: Path | None, label: str, resume: bool) -> Path:
    """The given folder; when resuming, the newest unfinished run; else a new folder under ./runs."""
    if given:
        return given.expanduser()
    unfinished = [path for path in RUNS.glob(f"*/{MANIFEST}") if not path.with_name(METRICS).exists()]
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
def claimed(folder: Path, resume: bool) -> Iterator[None]:
    """Hold `folder` for one training. The system lets go of the lock however the process ends."""
    from filelock import FileLock, Timeout

    if folder.is_file():
        raise InputError(f"--out {folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / MANIFEST).exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"{folder} holds other files and is not a run. Choose another --out.")
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another training is using {folder}. Wait for it, or choose another --out.") from None
    try:
        if not resume and (folder / METRICS).exists():
            raise InputError(f"{folder} holds a finished run, which is never overwritten. Choose another --out.")
        if not resume and (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} holds an unfinished run. Add --resume, or choose another --out.")
        for leftover in folder.rglob(".*.partial") if (folder / MANIFEST).exists() else ():
            leftover.unlink()
        yield
    finally:
        lock.release()
        if {path.name for path in folder.iterdir()} <= {LOCK}:
            (folder / LOCK).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                folder.rmdir()


def _newest(paths: list[Path]) -> Path:
    return max(paths, key=lambda path: (path.stat().st_mtime_ns, path))
