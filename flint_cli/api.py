"""The Python API, for notebooks. The package root re-exports it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from torch import nn

from flint_cli.config.model_names import IN_MEMORY
from flint_cli.config.recipe_files import POSTHOC, load_recipe
from flint_cli.run.folders import find_run, folder_for_training
from flint_cli.run.images import DataChoice
from flint_cli.run.run import Run
from flint_cli.support.devices import choose_device
from flint_cli.training.setup import Job
from flint_cli.workflows.evaluate import evaluate_run
from flint_cli.workflows.explain import ExplainOptions, ImageInput, explain_images
from flint_cli.workflows.fit import fit as fit_job


def open_run(
    path: str | Path | None = None,
    *,
    model: nn.Module | str | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> Run:
    """Open a finished run; by default FLINT_RUN, else the newest under ./runs.

    A run of your own model needs its architecture: a module (it is copied) or `FILE.py:FUNCTION` as `model`,
    or `trust_code` (or FLINT_TRUST_CODE=1) to run the file that the run names.
    """
    trusted = trust_code or os.environ.get("FLINT_TRUST_CODE") == "1"
    return Run(find_run(Path(path) if path else None), choose_device(device), model, trusted)


def fit(
    model: nn.Module,
    data: str | Path,
    *,
    classes: Sequence[str] | None = None,
    layers: Sequence[str] | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    device: str = "auto",
) -> Run:
    """Fit an interpreter to a copy of `model`, as `flint posthoc` does. `settings` takes dotted keys."""
    overrides: dict[str, Any] = {"model.name": IN_MEMORY, "model.weights": None, "data.path": data}
    overrides |= {key: value for key, value in (("data.classes", classes), ("interpreter.layers", layers)) if value}
    resolved = load_recipe([POSTHOC, str(recipe or POSTHOC)], overrides | dict(settings or {}))
    chosen, folder = choose_device(device), folder_for_training(Path(out) if out else None, "posthoc", resume=False)
    fit_job(Job(resolved, posthoc=True, module=model, fixed_classes=bool(classes)), folder, chosen)
    return Run(folder, chosen, model)


def explain(
    run: Run,
    images: ImageInput | Iterable[ImageInput],
    *,
    top: int | None = 3,
    pictures: bool = True,
    maps: bool = False,
    invert: bool = False,
    out: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Explain files, folders or Pillow images. Returns the records that `flint explain --json` prints."""
    inputs = [images] if isinstance(images, str | Path | Image.Image) else list(images)
    options = ExplainOptions(Path(out or run.path / "explain"), top, pictures, maps, invert)
    return list(explain_images(run, inputs, options))


def evaluate(
    run: Run, data: str | Path | None = None, *, split: str | None = None, out: str | Path | None = None
) -> dict[str, Any]:
    """The measures that `flint evaluate --json` prints."""
    return evaluate_run(run, DataChoice(Path(data) if data else None, split), [], Path(out or run.path / "evaluate"))
