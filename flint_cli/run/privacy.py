"""A run without thumbnails names no absolute path in any file. Its results say where things lie more briefly."""

import html
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from flint_cli.config.paths import anchored_at, relative_to
from flint_cli.run.run import Run
from flint_cli.support.text import markdown_text


def stored_path(run: Run, path: str | Path) -> str:
    """How `run` stores a path that it will follow later, with `found_path`."""
    absolute = os.path.realpath(Path(path).expanduser())
    return absolute if run.recipe.thumbnails else relative_to(run.path)(absolute)


def found_path(run: Run, stored: str) -> Path:
    return Path(anchored_at(run.path)(stored))


def may_draw_in(run: Run, folder: Path) -> bool:
    """For the commands whose whole purpose is to show images. People share a run's folder."""
    return run.recipe.thumbnails or not folder.resolve().is_relative_to(run.path.resolve())


def without_paths(text: str, runs: Sequence[Run], places: Iterable[Path] = ()) -> str:
    """Shorten the paths of the `runs`, their inputs and other `places`, if any of the runs has no thumbnails.

    One under the current folder becomes relative to it, and any other keeps only the place's own name.
    """
    if all(run.recipe.thumbnails for run in runs):
        return text
    given = [*places, *(place for run in runs for place in _places(run))]
    here = Path.cwd()
    absolute = {path for place in given for path in (Path(os.path.abspath(place)), place.resolve())}  # noqa: PTH100
    folders = {here, *(path.parent for path in absolute if path == here or not path.is_relative_to(here))}
    prefixes = [f"{folder}{os.sep}" for folder in folders if folder != folder.parent]
    spellings = {spelt for prefix in prefixes for spelt in _spellings(prefix)}
    pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return re.sub(rf"(?<![\w+./])(?:{pattern})", "", text) if pattern else text


def _places(run: Run) -> list[Path]:
    settings = run.recipe
    code = [name.rpartition(":")[0] for name in (run.model_name, settings.data.transform) if name and ".py:" in name]
    named = [settings.data.path, settings.data.subject, settings.model.weights, *code]
    return [run.path, *run.places, *(Path(path) for path in named if path)]


def _spellings(text: str) -> set[str]:
    """As it stands in plain text, JSON, HTML and Markdown."""
    return {
        text,
        json.dumps(text)[1:-1],
        json.dumps(text, ensure_ascii=False)[1:-1],
        html.escape(text),
        markdown_text(text),
    }
