"""A command that is repeated on unchanged inputs gives its stored outcome again, before torch is imported."""

import functools
import hashlib
import io
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import typer

import flint_cli
from flint_cli.cli.session import NOT_MET, Session, Work
from flint_cli.cli.watching import SYSTEM, Inputs, States, are_unchanged
from flint_cli.config.paths import kind_of
from flint_cli.run.format import MANIFEST, read_documents, read_record
from flint_cli.support import hub
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, cache_folder, value_digest, write_json
from flint_cli.support.ownership import is_run
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.support.user_code import load_object, was_run

# Those that native code reads, or that were read before the watching began.
VARIABLES = ("FLINT_", "HF_", "HUGGINGFACE_", "TORCH", "CUDA_", "XDG_CACHE", "PYTHONPATH", "HOME", "TERM", "NO_COLOR")
# The flags that name a file for a CI's pages, which differs from one step of a job to the next.
PAGES = ("summary", "junit")
MOST_KEPT = 50


class Recording(Record):
    """`builders` has a digest of the weights that each `FILE.py:FUNCTION` gave, where no file gives them."""

    inputs: States
    builders: dict[str, str | None]
    status: int
    transcript: list[tuple[str, str]]


def replayed(work: Work) -> Work:
    @functools.wraps(work)
    def repeatable(session: Session, **keywords: Any) -> None:
        flags = asdict(session) | keywords
        if _may_replay(flags):
            path = cache_folder() / "checks" / f"{_key(flags, session.stdout.isatty())}.json"
            if recording := _current(path):
                raise typer.Exit(_replay(session, recording))
            if "torch" not in sys.modules:  # Or the user's code has just run, and read its files unwatched.
                raise typer.Exit(_record(session, lambda: work(session, **keywords), path))
        work(session, **keywords)

    return repeatable


def _may_replay(flags: Json) -> bool:
    """A process that has worked before remembers files without opening them, and a budget's outcome depends on time."""
    if "torch" in sys.modules or "LOCAL_RANK" in os.environ or flags.get("budget") or flags.get("force"):
        return False
    if any(SYSTEM.match(str(value)) for value in flags.values()):
        return False  # A pipe's content cannot be looked at twice.
    may_download = flags.get("download") or os.environ.get("FLINT_DOWNLOAD") == "1"
    return not may_download or all(_helpers())


def _helpers() -> list[str | None]:
    return [str(folder) if folder else None for folder in map(hub.cached_model, hub.REVISIONS)]


def _key(flags: Json, is_terminal: bool) -> str:
    flags = flags | {name: bool(flags.get(name)) for name in PAGES}
    places = [os.path.realpath(value) for value in flags.values() if isinstance(value, Path | str)]
    variables = {name: value for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES)}
    screen = [is_terminal, shutil.get_terminal_size().columns]
    program = [flint_cli.__version__, sys.executable, _helpers()]
    return value_digest([program, str(Path.cwd()), repr(flags), places, variables, screen])


def _current(path: Path) -> Recording | None:
    """The stored outcome, if it still stands. Otherwise it is dropped."""
    with suppress(InputError, OSError):
        recording = read_record(path, Recording)
        if are_unchanged(recording.inputs) and all(_built(name) == was for name, was in recording.builders.items()):
            return recording
        path.unlink()
    return None


def _replay(session: Session, recording: Recording) -> int:
    log.info("No input has changed since this command last ran, so its outcome stands.")
    channels: dict[str, Callable[[str], None]] = {"stdout": session.raw, "WARNING": log.warning, "ERROR": log.error}
    channels |= {name: functools.partial(session.write_page, name) for name in PAGES}
    for channel, text in recording.transcript:
        channels[channel](text)
    return recording.status


def _record(session: Session, work: Callable[[], None], path: Path) -> int:
    """Do the `work`, and store its outcome if it reached one."""
    session.transcript = []
    inputs = Inputs()
    status = 0
    try:
        with inputs.watching():
            work()
    except typer.Exit as stop:
        if stop.exit_code != NOT_MET:
            raise
        status = NOT_MET
    runs = [file.parent for file in map(Path, inputs.read) if file.name == MANIFEST and is_run(file.parent)]
    with suppress(OSError, InputError):
        states = inputs.finished([*runs, session.out] if session.out else runs)
        builders = {name: _built(name) for run in runs if (name := _builder(run, session.model))}
        if inputs.complete and all(builders.values()):
            recording = Recording(inputs=states, builders=builders, status=status, transcript=session.transcript)
            write_json(path, recording.model_dump())
        for old in sorted(path.parent.glob("*.json"), key=lambda file: file.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
    return status


def _builder(run: Path, typed: str | None) -> str | None:
    """The user's function, if it is what gives the run's classifier its weights."""
    documents = read_documents(run)
    name = documents.manifest["model"]["name"]
    if kind_of(name) != "file" or documents.recipe["model"].get("weights"):
        return None
    if kind_of(typed or "") == "file":
        return typed
    # A run that was only looked at may name code that nobody trusted.
    return str(name) if was_run(name) else None


def _built(name: str) -> str | None:
    """Such a function may fetch its weights in any way, so it is asked again. This command has run it before."""
    import torch

    torch.manual_seed(0)
    digest = hashlib.sha256()
    with suppress(Exception), redirect_stdout(io.StringIO()):
        for value in load_object(name, True, "--model")().state_dict().values():
            digest.update(value.cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()
    return None
