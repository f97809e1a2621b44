"""flint replaces only what it can tell that it wrote, for the same inputs. A hidden ledger in each folder tells."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Stage, atomic, digest, parse_json, read_text, writing_to

# A line for each file that was ever written: the digest of its content, and that of its inputs.
LEDGER = ".flint-written"
MANIFEST = "run.json"
ADVICE = "Choose another --out, or pass --force to replace"


class OtherInputs(InputError):
    """The place holds flint's own results, but of another model, other images or other settings."""


@contextmanager
def staged() -> Iterator[Stage]:
    """A place for files to wait, so that all of them are written or none."""
    with tempfile.TemporaryDirectory() as folder:
        yield Stage(Path(folder), {})


def check_replaceable(stage: Stage, inputs: str, presumed: Callable[[Path], str | None]) -> None:
    """Stop unless each file in the way is flint's, for `inputs`. `presumed` gives those of a file with no entry."""
    foreign: list[Path] = []
    others: list[Path] = []
    for path, new in stage.files.items():
        if not path.is_file() or (old := digest(path)) == digest(new):
            continue
        ledger = _ledger(path.parent)
        if f"{old} {inputs}" in ledger or (old not in ledger and presumed(path) == inputs):
            continue
        (others if old in ledger or presumed(path) else foreign).append(path)
    if others:
        raise OtherInputs(f"{listing(others, 3)}: flint wrote this for another model or other images. {ADVICE} it.")
    if foreign:
        raise InputError(f"{listing(foreign, 3)}: flint did not write this, or it was edited since. {ADVICE} it.")


def commit(stage: Stage, inputs: str) -> None:
    for path, new in stage.files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        entry = f"{digest(new)} {inputs}\n"
        # The entry comes first, so that an interruption leaves no file without one.
        if not path.exists() or entry not in _ledger(path.parent):
            with (path.parent / LEDGER).open("a", encoding="ascii") as ledger:
                ledger.write(entry)
        with writing_to(None), new.open("rb") as content, atomic(path) as file:
            shutil.copyfileobj(content, file)


def written_by_flint(folder: Path, paths: list[Path]) -> set[Path]:
    """Those of the `paths` in `folder` that are as flint wrote them."""
    known = set(_ledger(folder).split())
    return {path for path in paths if known and path.is_file() and digest(path) in known}


def is_run(folder: Path) -> bool:
    """Other programs write a run.json too."""
    with suppress(InputError, ValueError):
        manifest = parse_json(read_text(folder / MANIFEST))
        return isinstance(manifest, dict) and {"format", "mode", "preprocessing", "taps"} <= set(manifest)
    return False


def _ledger(folder: Path) -> str:
    return (folder / LEDGER).read_text("ascii", "replace") if (folder / LEDGER).is_file() else ""
