"""A command that is repeated on unchanged inputs gives its stored outcome again, before torch is imported."""

import functools
import hashlib
import io
import logging
import os
import shutil
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

import typer

import flint_cli
from flint_cli.cli.session import NOT_MET, Session, Work, add_summary
from flint_cli.cli.watching import SYSTEM, Inputs, States, are_unchanged
from flint_cli.config.model_names import kind_of
from flint_cli.output.summary import write_junit
from flint_cli.run.format import MANIFEST, read_documents
from flint_cli.support import hub
from flint_cli.support.cache import cache_folder
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, parse_json, read_text, value_digest, write_json
from flint_cli.support.ownership import is_run
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.support.user_code import load_object, was_run

# Those that native code reads, or that were read before the watching began.
VARIABLES = ("FLINT_", "HF_", "HUGGINGFACE_", "TORCH", "CUDA_", "XDG_CACHE", "PYTHONPATH", "HOME", "TERM", "NO_COLOR")
# The flags that name a file for a CI's pages, which differs from one step of a job to the next.
PAGES = {"summary": add_summary, "junit": write_junit}
MOST_KEPT = 50


class Recording(Record):
    """`builders` has a digest of the weights that each `FILE.py:FUNCTION` gave, where no file gives them."""

    inputs: States
    builders: dict[str, str | None]
    status: int
    printed: str
    messages: list[tuple[int, str]]
    pages: dict[str, str]


def replayed(command: Work) -> Work:
    @functools.wraps(command)
    def repeatable(**flags: Any) -> None:
        if not _may_replay(flags):
            return command(**flags)
        path = cache_folder() / "checks" / f"{_key(flags)}.json"
        recording = _current(path)
        raise typer.Exit(_replay(recording, flags) if recording else _record(command, flags, path))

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


def _key(flags: Json) -> str:
    given = {name: bool(value) if name in PAGES else repr(value) for name, value in flags.items()}
    places = [
        os.path.realpath(value) for name, value in flags.items() if isinstance(value, Path | str) and name not in PAGES
    ]
    variables = {name: value for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES)}
    terminal = [sys.stdout.isatty(), shutil.get_terminal_size().columns]
    return value_digest(
        [flint_cli.__version__, sys.executable, str(Path.cwd()), given, places, variables, terminal, _helpers()]
    )


def _current(path: Path) -> Recording | None:
    try:
        recording = Recording.model_validate(parse_json(read_text(path)))
    except (InputError, ValueError):
        return None
    if not are_unchanged(recording.inputs):
        return None
    return recording if all(_built(name) == weights for name, weights in recording.builders.items()) else None


def _replay(recording: Recording, flags: Json) -> int:
    with Session(quiet=flags["quiet"], as_json=flags["as_json"]).running() as session:
        log.info("No input has changed since this command last ran, so its outcome stands.")
        for name, text in recording.pages.items():
            PAGES[name](flags[name], text)
        session.raw(recording.printed)
        for level, message in recording.messages:
            log.log(level, message)
    return recording.status


def _record(command: Work, flags: Json, path: Path) -> int:
    """Run the command, and store its outcome if it reached one."""
    pages = {name: flags[name] for name in PAGES if flags.get(name)}
    starts = {name: page.stat().st_size for name, page in pages.items() if name == "summary" and page.exists()}
    transcript = _Transcript(sys.stdout)
    log.addFilter(transcript)
    inputs = Inputs()
    status = 0
    try:
        with inputs.watching(), redirect_stdout(transcript):
            command(**flags)
    except typer.Exit as stop:
        if stop.exit_code != NOT_MET:
            raise
        status = NOT_MET
    runs = [file.parent for file in map(Path, inputs.read) if file.name == MANIFEST and is_run(file.parent)]
    with suppress(OSError, InputError):
        recording = Recording(
            inputs=inputs.finished([*runs, *filter(None, [flags.get("out")])]),
            builders={name: _built(name) for run in runs if (name := _builder(run, flags))},
            status=status,
            printed=transcript.printed.getvalue(),
            messages=transcript.messages,
            pages={name: page.read_bytes()[starts.get(name, 0) :].decode() for name, page in pages.items()},
        )
        if inputs.complete and all(recording.builders.values()):
            write_json(path, recording.model_dump())
        for old in sorted(path.parent.glob("*.json"), key=lambda file: file.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
    return status


class _Transcript:
    """Stands in for standard output, and as the log's filter hears every warning."""

    def __init__(self, stream: TextIO):
        self.stream = stream
        self.printed = io.StringIO()
        self.messages: list[tuple[int, str]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self.printed.write(text)
        return self.stream.write(text)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            self.messages.append((record.levelno, record.getMessage()))
        return True


def _builder(run: Path, flags: Json) -> str | None:
    """The user's function, if it is what gives the run's classifier its weights."""
    documents = read_documents(run)
    name = documents.manifest["model"]["name"]
    if kind_of(name) != "file" or documents.recipe["model"].get("weights"):
        return None
    if kind_of(flags["model"] or "") == "file":
        return str(flags["model"])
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
