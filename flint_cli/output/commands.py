"""The commands that flint offers for a run, in the terminal and on the page. Nothing here imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flint_cli.config.model_names import IN_MEMORY
from flint_cli.support.shell import quoted_word

if TYPE_CHECKING:
    from flint_cli.run.run import Run


def run_flags(run: "Run") -> list[object]:
    """The flags that a suggested command needs to open `run`."""
    if isinstance(run.source, str):
        return ["--run", run.path, "--model", run.source, *(["--trust-code"] if run.recipe.data.transform else [])]
    if run.manifest.model.name == IN_MEMORY:
        return ["--run", run.path, "--model", "FILE.py:FUNCTION"]
    if run.manifest.model.runs_code:
        return ["--run", run.path, "--trust-code"]
    return ["--run", run.path]


def run_command(name: str, run: "Run", *words: object, from_anywhere: bool = False) -> list[str]:
    flags = [run.path.resolve() if from_anywhere and word is run.path else word for word in run_flags(run)]
    return [str(word) for word in ("flint", name, *flags, *words)]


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
