"""The commands that flint offers for a run, in the terminal and on the page. Nothing here imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flint_cli.config.paths import IN_MEMORY
from flint_cli.support.text import quoted_word

if TYPE_CHECKING:
    from flint_cli.run.run import Run

PATH_FLAGS = ("--run", "--out", "--review", "--field", "--labels")


def run_flags(run: "Run") -> list[object]:
    """The flags that a suggested command needs to open `run`."""
    if isinstance(run.source, str):
        return ["--run", run.path, "--model", run.source, *(["--trust-code"] if run.recipe.data.transform else [])]
    if run.manifest.model.name == IN_MEMORY:
        return ["--run", run.path, "--model", "FILE.py:FUNCTION"]
    if run.manifest.model.runs_code:
        return ["--run", run.path, "--trust-code"]
    return ["--run", run.path]


def run_command(name: str, run: "Run", *words: object) -> list[str]:
    return [str(word) for word in ("flint", name, *run_flags(run), *words)]


def from_anywhere(words: Sequence[str]) -> list[str]:
    """The same command with whole paths. A placeholder, such as IMAGES, stays."""

    def whole(flag: str, word: str) -> str:
        names_a_file = flag in ("--model", "--data") and Path(word.rpartition(":")[0] or word).exists()
        return str(Path(word).expanduser().resolve()) if names_a_file or flag in PATH_FLAGS else word

    return [whole(flag, word) for flag, word in zip(["", *words], words, strict=False)]


def repair_command(run: "Run", attributes: Sequence[int] | None = None, review: Path | None = None) -> list[str]:
    """With no `attributes`, it removes every shortcut that the audit found."""
    folder = run.path.resolve() if run.path.name in ("", "..") else run.path
    chosen = ["--auto"] if attributes is None else [word for j in attributes for word in ("--attribute", str(j))]
    return run_command("repair", run, *(["--review", review] if review else []), "--out", f"{folder}-repaired", *chosen)


def shell_parts(words: Sequence[str]) -> list[str]:
    """The words quoted for a shell, with each flag's value joined to it."""
    parts: list[str] = []
    for word in words:
        if parts and not word.startswith("--"):
            parts[-1] += f" {quoted_word(word)}"
        else:
            parts.append(quoted_word(word))
    return parts
