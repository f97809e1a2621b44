"""Writing files atomically, with users' text kept as text."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from flint_cli.support.errors import InputError

# An object of a JSON or YAML file, on its way in or out. Everything else is typed.
Json = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    """Files that wait in a temporary `folder`, by the paths that they are meant for."""

    folder: Path
    files: dict[Path, Path]


_stage: ContextVar[Stage | None] = ContextVar("stage", default=None)


@contextmanager
def writing_to(stage: Stage | None) -> Iterator[None]:
    """Send what `atomic` writes to `stage`, or with None straight to its place."""
    token = _stage.set(stage)
    try:
        yield
    finally:
        _stage.reset(token)


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    if (stage := _stage.get()) is not None:
        with stage.files.setdefault(path, stage.folder / str(len(stage.files))).open("wb") as file:
            yield file
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> Path:
    with atomic(path) as file:
        file.write(content)
    return path


def write_text(path: Path, text: str) -> Path:
    return write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any) -> Path:
    return write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Path:
    """Stream rows to a CSV file. None becomes an empty cell."""
    with atomic(path) as file:
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_cell, header))
        writer.writerows([_cell(value) for value in row] for row in rows)
        text.detach()
    return path


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value


def read_text(path: Path, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 that Excel and PowerShell write. The json module's rule for encodings suits any text."""
    try:
        content = path.read_bytes()
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def parse_json(text: str) -> Any:
    """Raises `json.JSONDecodeError` also for nesting that is too deep to follow."""
    try:
        return json.loads(text)
    except RecursionError:
        raise json.JSONDecodeError("It is nested too deeply", text, 0) from None


def read_json(path: Path) -> Any:
    try:
        return parse_json(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Mend the JSON there.") from None


def file_stem(text: str, identity: str | None = None) -> str:
    """A file name for `text` that is safe everywhere and differs whenever `identity` (or the text) does."""
    # Lower case, because some file systems take Cat and cat for one name.
    stem = re.sub(r"[^\w-]+", "_", text.lower()).strip("_-")[:48]
    if identity is None and stem == text:
        return stem
    digest = hashlib.sha256((identity or text).encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{stem}-{digest}".lstrip("-")


def text_digest(path: Path) -> str:
    """The same whichever line endings a checkout gave the file."""
    return hashlib.sha256(b"\n".join(path.read_bytes().splitlines())).hexdigest()[:32]


def value_digest(value: object) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def digest(path: Path) -> str:
    """A short name for a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def cache_folder() -> Path:
    """For what is slow to get and safe to delete."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "flint"
    return Path(os.environ.get("FLINT_CACHE") or usual).expanduser()
