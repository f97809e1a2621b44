"""What `train`, `posthoc` and `layers` share: flags to a recipe, and a recipe to a finished run."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from flint_cli.cli.console import Console
from flint_cli.cli.session import run_flags
from flint_cli.config.model_names import kind_of
from flint_cli.run.folders import folder_for_training
from flint_cli.support.files import file_stem

if TYPE_CHECKING:
    from flint_cli.config.recipe import Recipe
    from flint_cli.features.fit import Job
    from flint_cli.run.run import Run

EXAMPLE = Path(__file__).parent.parent / "assets" / "example.png"


def recipe_from_flags(names: list[str], assignments: list[str] | None, flags: Mapping[str, object]) -> "Recipe":
    """`flags` maps dotted keys to the values of flags; those not given are None or False."""
    from flint_cli.config.recipe_files import load_recipe, parse_overrides

    overrides = {key: value for key, value in flags.items() if value}
    if "model.name" in overrides:
        overrides.setdefault("model.weights", None)  # A recipe's weights belong to the recipe's model.
    return load_recipe(names, overrides | parse_overrides(assignments or []))


def is_trusted(flag: bool, typed_model: str | None, recipe: "Recipe") -> bool:
    """Typing FILE.py:FUNCTION trusts that file. Typing a run folder does not trust the code that it names."""
    return flag or (kind_of(typed_model or "") == kind_of(recipe.model.name or "") == "file")


def run_training(console: Console, job: "Job", label: str, out: Path | None, device: str, resume: bool) -> None:
    from flint_cli.output.summary import METRIC_HEADINGS, metric_rows

    run = fit_job(job, label, out, device, resume)
    if run is None:
        return
    if console.as_json:
        console.json({"run": str(run.path), **run.metrics})
    else:
        console.table(METRIC_HEADINGS, metric_rows(run.measures))
        console.line(f"Saved the run in {run.path}")
    is_demo = job.recipe.data.dataset == "demo" and not job.recipe.data.path
    console.suggest("flint", "explain", EXAMPLE if is_demo else "IMAGE", *run_flags(run))
    console.suggest("flint", "report", *run_flags(run))


def fit_job(job: "Job", label: str, out: Path | None, device: str, resume: bool) -> "Run | None":
    """Train with any other processes that torchrun started. Only the first gets the run."""
    from flint_cli.features.fit import TrainOptions, posthoc, save_curves, train
    from flint_cli.support.devices import choose_device, tune_process
    from flint_cli.support.distributed import from_rank_zero, process_group, rank

    tune_process()
    with process_group(choose_device(device)) as chosen:
        folder = from_rank_zero(folder_for_training(out, file_stem(label), resume) if rank() == 0 else Path())
        analysis = posthoc if job.posthoc else train
        try:
            run = analysis(job, TrainOptions(folder, chosen, resume))
        except KeyboardInterrupt:
            raise KeyboardInterrupt(resume_advice(None if out else folder, resume)) from None
    if run:
        save_curves(run)
    return run


def resume_advice(new_folder: Path | None, resuming: bool) -> str:
    """The command that was typed, with what it needs to go on. `new_folder` is one that flint chose."""
    from flint_cli.support.distributed import world_size

    words = sys.argv[1:]
    if new_folder:
        words += ["--out", str(new_folder)]
    if not resuming:
        words.append("--resume")
    launcher = "the same torchrun options and -m flint_cli --" if world_size() > 1 else "flint"
    return f"Resume with: {launcher} {shlex.join(words)}"
