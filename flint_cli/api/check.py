"""Everything in one call."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import nn

from flint_cli.api.arguments import Data, images_of, listed, path_or_none, text_or_none
from flint_cli.api.runs import Settings, fit_job, make_job
from flint_cli.config.durations import parse_duration
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.config.recipe_files import POSTHOC
from flint_cli.features import check as engine
from flint_cli.features.check import CheckOutput
from flint_cli.features.naming import NamerOptions
from flint_cli.run.check_folder import check_folder
from flint_cli.run.run import Run
from flint_cli.support.deadline import Deadline
from flint_cli.support.errors import InputError


def check(
    model: nn.Module | str | Path | Run,
    data: Data | None = None,
    *,
    weights: str | Path | None = None,
    classes: Sequence[str] | None = None,
    layers: Sequence[str] | None = None,
    recipe: str | Path | None = None,
    settings: Settings | None = None,
    require: str | Sequence[str] = (),
    subject: str | Path | None = None,
    review: str | Path | None = None,
    budget: str | None = None,
    namer: str | None = DEFAULT_NAMER,
    vocabulary: str | Path | None = None,
    out: str | Path | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> CheckOutput:
    """Fit, name, audit, slice and report, as `flint check` does. The page's path is the result's `["report"]`.

    The arguments are those of `fit`; a `Run` is checked as it is. With `namer=None`, no names are suggested.
    A model or data in memory resume only where `out` is given.
    """
    naming = NamerOptions(namer, Path(vocabulary) if vocabulary else None) if namer else None
    deadline = Deadline(time.monotonic() + parse_duration(budget, "The budget") if budget else math.inf)
    options = engine.CheckOptions(listed(require), naming, deadline, text_or_none(subject), path_or_none(review))
    engine.refuse_slips(options)
    if isinstance(model, Run):
        if any((weights, classes, layers, recipe, settings)):
            raise InputError("A Run is fitted already. Drop `weights`, `classes`, `layers`, `recipe` and `settings`.")
        return _checked(model, data, options, out)
    if data is None:
        raise InputError("Give the images to fit on as `data`.")
    given = {"data.classes": classes, "interpreter.layers": layers}
    job = make_job([POSTHOC, str(recipe or POSTHOC)], model, weights, data, given, settings, trust_code)
    if not out and isinstance(model, str | Path) and isinstance(data, str | Path):
        out = check_folder(job.recipe, budget)
    job = replace(job, fixed_classes=bool(classes), deadline=deadline)
    return _checked(fit_job(job, out, bool(out), device), None, options, None)


def _checked(run: Run, data: Data | None, options: engine.CheckOptions, out: str | Path | None) -> CheckOutput:
    result = CheckOutput.of(engine.check(run, images_of(run, data, None, False, "test"), options))
    result.save(out or run.path)
    return result
