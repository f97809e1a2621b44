"""Everything in one call."""

import hashlib
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flint_cli.api.arguments import Data, File, Settings, Texts, images_of, listed, open_run, path_or_none, text_or_none
from flint_cli.api.runs import Classifier, make_job, run_job
from flint_cli.config.data import Data as DataSettings
from flint_cli.config.fields import parse_duration
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.config.paths import anchored_at, kind_of
from flint_cli.config.recipe import Recipe
from flint_cli.data.folders import entries, image_files
from flint_cli.data.sources import read_source
from flint_cli.features.check import Check, CheckOptions, check_run
from flint_cli.features.fit import Expectations, Job, check_weights_current
from flint_cli.features.naming import NamerOptions
from flint_cli.run.folders import RUNS
from flint_cli.run.run import Run
from flint_cli.support.deadline import Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.ownership import OtherInputs
from flint_cli.support.progress import hushed
from flint_cli.support.sharing import on_rank_zero

LOGS = (".log", ".out", ".md")


def check(
    model: Classifier | Run,
    data: Data | None = None,
    *,
    weights: File = None,
    classes: Sequence[str] | None = None,
    layers: Sequence[str] | None = None,
    recipe: File = None,
    settings: Settings | None = None,
    require: Texts = (),
    subject: File = None,
    review: File = None,
    field: File = None,
    labels: File = None,
    budget: str | None = None,
    namer: str | None = DEFAULT_NAMER,
    vocabulary: File = None,
    out: File = None,
    device: str = "auto",
    trust_code: bool = False,
    skip_bad: bool = False,
    started: float | None = None,
    transform: str | None = None,
    expect: File = None,
    head: File = None,
    prompt: str | None = None,
    stored_weights: bool = False,
    force: bool = False,
) -> Check:
    """Fit, name, audit, slice and report, as `flint check` does. The page's path is the result's `["report"]`.

    The arguments are those of `fit`; a `Run` is checked as it is. With `namer=None`, no names are suggested.
    A model or data in memory resume only where `out` is given.
    The `budget` counts from this call, or from `started`, an earlier reading of `time.monotonic()`.
    """
    naming = NamerOptions(namer, path_or_none(vocabulary)) if namer else None
    seconds = math.inf if budget is None else parse_duration(budget, "--budget")
    deadline = Deadline((started or time.monotonic()) + seconds)
    files = map(path_or_none, (review, field, labels))
    options = CheckOptions(listed(require), naming, deadline, text_or_none(subject), *files)
    if isinstance(model, Run):
        if any((weights, classes, layers, recipe, settings, transform, head, prompt)):
            raise InputError("A Run is fitted already. Drop the arguments that describe a model, such as `weights`.")
        if not stored_weights:
            check_weights_current(model)
        run = model
        images = images_of(run, data, None, skip_bad, "test")
        if expect:
            Expectations(Path(expect).expanduser(), run.classes, [images.samples]).check(run.model.predictor, images)
    else:
        job = replace(make_job(locals(), posthoc=True), deadline=deadline)
        run = _fitted(job, options.subject, budget, out, device, force)
        images = images_of(run, None if job.images else data, None, skip_bad, "test")
        out = None  # It is the run's folder.
    result = check_run(run, images, options)
    on_rank_zero(lambda: result.deliver(out, "", force))
    return result


def _fitted(job: Job, subject: str | None, budget: str | None, out: File, device: str, force: bool) -> Run:
    if subject and job.images is None and _lacks_labels(job.recipe.data):
        job.recipe.data.subject = anchored_at(Path())(subject) if Path(subject).exists() else None
    if out or job.module is not None or job.images is not None:
        run = run_job(job, out, "posthoc", bool(out), device, force)
    else:
        first = _own_folder(job.recipe, budget)
        out = max(first.parent.glob(f"{first.name}-[0-9][0-9][0-9]"), default=first)
        try:
            run = run_job(job, out, "posthoc", True, device, False)
        except OtherInputs:
            # The folder's name misses a change that left the files' sizes and times alone, so the next one is taken.
            number = 2 if out == first else int(out.name[-3:]) + 1
            out = first.with_name(f"{first.name}-{number:03}")
            run = run_job(job, out, "posthoc", True, device, False)
    # Under torchrun the other processes share the check too, so they open the run that rank zero stored.
    return run or open_run(out, device=device, trust_code=job.trusted or job.trusts_transform)


def _lacks_labels(settings: DataSettings) -> bool:
    """Then the subject's boxes may be the labels, which the fit must know. A fault is named when it reads the data."""
    with suppress(InputError), hushed():
        return len(read_source(settings).train.classes) < 2 and not settings.subject
    return False


def _own_folder(recipe: Recipe, budget: str | None) -> Path:
    """The same while the settings and files are, so that the same command resumes, and a new model starts afresh."""
    name = recipe.model.name or ""
    model = {"file": name.rpartition(":")[0], "folder": name}.get(kind_of(name))
    digest = hashlib.sha256(repr((recipe.model_dump(), budget)).encode(errors="backslashreplace"))
    for path in filter(None, (model, recipe.model.weights, recipe.model.head, recipe.data.path)):
        for file in _files(Path(path)):
            status = file.stat()
            digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode(errors="backslashreplace"))
    return RUNS / f"check-{digest.hexdigest()[:8]}"


def _files(path: Path) -> list[Path]:
    """Of a folder, only the images and the files at its top, and none that a check itself writes."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    return [*(file for file in entries(path) if file.is_file() and file.suffix not in LOGS), *image_files(path)]
