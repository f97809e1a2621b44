"""What the commands that make a run share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from flint_cli.cli.console import Console
from flint_cli.cli.session import all_processes, run_flags
from flint_cli.support.files import Json
from flint_cli.support.shell import command_line

if TYPE_CHECKING:
    from flint_cli.run.run import Run

EXAMPLE = Path(__file__).parent.parent / "assets" / "example.png"


def settings_from(assignments: list[str] | None) -> Json:
    """Read the `--set` flags. The import waits until here to keep `--help` quick."""
    from flint_cli.config.recipe_files import parse_overrides

    return parse_overrides(assignments or [])


@contextmanager
def training(device: str, out: Path | None, resume: bool) -> Iterator[str]:
    """Yield this process's device. An interrupt says how to resume: the typed command, with what it lacks."""
    from flint_cli.api.folders import Interrupted
    from flint_cli.support.devices import tune_process
    from flint_cli.support.distributed import world_size

    tune_process()
    with all_processes(device, divide_work=False) as own:
        try:
            yield own
        except Interrupted as interrupt:
            words = sys.argv[1:]
            if not out:
                words += ["--out", str(interrupt.folder)]
            if not resume:
                words.append("--resume")
            launcher = "the same torchrun options and -m flint_cli --" if world_size() > 1 else "flint"
            raise KeyboardInterrupt(f"Resume with: {launcher} {command_line(words)}") from None


def show_run(console: Console, run: "Run") -> None:
    from flint_cli.output.summary import METRIC_HEADINGS, metric_rows

    if console.as_json:
        console.json({"run": str(run.path), **run.metrics})
    else:
        console.table(METRIC_HEADINGS, metric_rows(run.measures))
        console.line(f"Saved the run in {run.path}")
    is_demo = run.recipe.data.dataset == "demo" and not run.recipe.data.path
    console.suggest("flint", "explain", EXAMPLE if is_demo else "IMAGE", *run_flags(run))
    console.suggest("flint", "report", *run_flags(run))
