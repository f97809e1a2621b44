"""Making runs: by a fit, a training or a repair."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from torch import nn
from torch.utils.data import DataLoader, Dataset

from flint_cli.api.arguments import Data, File, Settings, data_choice, listed, path_or_none, text_or_none, trusts
from flint_cli.config.paths import IN_MEMORY, kind_of
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import POSTHOC, bundled_recipes, load_recipe
from flint_cli.config.repair import tuning_from
from flint_cli.data.tensors import Normalisation, TensorData, read_dataset
from flint_cli.features import fit as fit_engine
from flint_cli.features import repair as repair_engine
from flint_cli.features.fit import Job, LayersOutput, check_weights_current, save_curves
from flint_cli.features.repair import ExportOutput, RepairOptions, RepairOutput
from flint_cli.run.folders import Interrupted, NotRankZero, folder_for_training
from flint_cli.run.format import read_recipe
from flint_cli.run.run import Run
from flint_cli.support.devices import choose_device
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.files import Json, file_stem

T = TypeVar("T")
Classifier = nn.Module | str | Path | None
Attributes = str | int | Sequence[str | int]
# The arguments that stand for a recipe's setting, unless they are empty.
SETTINGS = {
    "classes": "data.classes",
    "skip_bad": "data.skip_bad",
    "transform": "data.transform",
    "head": "model.head",
    "prompt": "model.prompt",
    "layers": "interpreter.layers",
}


def fit(
    model: Classifier,
    data: Data | None,
    *,
    weights: File = None,
    classes: Sequence[str] | None = None,
    layers: Sequence[str] | None = None,
    recipe: File = None,
    settings: Settings | None = None,
    out: File = None,
    resume: bool = False,
    device: str = "auto",
    trust_code: bool = False,
    skip_bad: bool = False,
    transform: str | None = None,
    expect: File = None,
    head: File = None,
    prompt: str | None = None,
    force: bool = False,
) -> Run:
    """Fit an interpreter to a copy of `model`, or to what `--model` would name, as `flint posthoc` does.

    `data` is a path, or a Dataset or DataLoader whose tensors are the model's input. `settings` takes dotted keys.
    A `model` or `data` of None is the recipe's.
    """
    job = make_job(locals(), posthoc=True)
    return _rank_zero_result(run_job(job, out, Path(recipe or POSTHOC).stem, resume, device, force))


posthoc = fit


def train(
    recipe: str | Path,
    data: Data | None = None,
    *,
    model: Classifier = None,
    weights: File = None,
    layers: Sequence[str] | None = None,
    settings: Settings | None = None,
    out: File = None,
    resume: bool = False,
    device: str = "auto",
    trust_code: bool = False,
    skip_bad: bool = False,
    force: bool = False,
) -> Run:
    """Train a classifier and its interpreter together, as `flint train` does. A module is copied first."""
    job = make_job(locals(), posthoc=False)
    return _rank_zero_result(run_job(job, out, Path(recipe).stem, resume, device, force))


def layers(
    model: Classifier,
    data: Data | None = None,
    *,
    weights: File = None,
    settings: Settings | None = None,
    trust_code: bool = False,
) -> LayersOutput:
    """The layers of a copy of `model` that can be tapped, and which `fit` would choose, as `flint layers` lists them.

    `data` only gives the input's size, where neither the model nor `settings` does.
    """
    return LayersOutput.of(fit_engine.layers(make_job(locals(), posthoc=False)))


def recipes() -> dict[str, Recipe]:
    """The bundled recipes, by name."""
    return {name: load_recipe([str(path)]) for name, path in bundled_recipes().items()}


def repair(
    run: Run,
    data: Data | None = None,
    *,
    attributes: Attributes = (),
    auto: bool = False,
    out: File = None,
    method: str = "tune",
    groups: File = None,
    factors: File = None,
    field: Data | None = None,
    labels: File = None,
    validation: Data | None = None,
    tune_on: Data | None = None,
    layer: str | None = None,
    steps: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    resume: bool = False,
    subject: File = None,
    review: File = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
    save: bool = True,
    force: bool = False,
) -> RepairOutput:
    """Remove `attributes`, or with `auto` the audit's shortcuts, from a copy of the classifier.

    The result's `run` is the repaired model's, and `record.outcome` the verdict. Both are None if nothing was found.
    With `save=False` the new run is stored, but its pictures and tables wait for the result's `save`.
    """
    if not stored_weights:
        check_weights_current(run)
    options = RepairOptions(
        attributes=listed(attributes),
        auto=auto,
        data=data_choice(run, data, None, skip_bad),
        validation=None if validation is None else data_choice(run, validation, None, skip_bad),
        groups=path_or_none(groups),
        factors=path_or_none(factors),
        field_images=None if field is None else data_choice(run, field, None, skip_bad),
        labels=path_or_none(labels),
        added=None if tune_on is None else data_choice(run, tune_on, None, skip_bad),
        tuning=tuning_from(method=method, layer=layer, steps=steps, rate=rate, seed=seed),
        settings=settings or {},
        resume=resume,
        subject=text_or_none(subject),
        review=path_or_none(review),
        force=force,
    )
    with _new_run_folder(out, "repaired", resume) as folder:
        found = repair_engine.repair(run, folder, options)
    result = _rank_zero_result(found)
    if save:
        result.save(folder, force)
    return result


def repair_export(
    run: Run,
    data: Data | None = None,
    *,
    attributes: Attributes = (),
    auto: bool = False,
    groups: File = None,
    factors: File = None,
    subject: File = None,
    review: File = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> ExportOutput:
    """Each training image's group, sample weight and mask, as `flint repair --export` finds them."""
    if not stored_weights:
        check_weights_current(run)
    choice = data_choice(run, data, None, skip_bad)
    options = RepairOptions(
        listed(attributes),
        auto,
        choice,
        groups=path_or_none(groups),
        factors=path_or_none(factors),
        subject=text_or_none(subject),
        review=path_or_none(review),
    )
    return repair_engine.export(run, options)


def make_job(arguments: Json, posthoc: bool) -> Job:
    """From the `arguments` of `fit`, or of a function that takes some of them, by name."""
    model, data, weights, recipe = map(arguments.get, ("model", "data", "weights", "recipe"))
    module = model if isinstance(model, nn.Module) else None
    overrides = {key: arguments[name] for name, key in SETTINGS.items() if arguments.get(name)}
    name = model if module is None else IN_MEMORY
    if name:
        overrides["model.name"] = str(name)
    if name or weights:
        overrides["model.weights"] = weights  # A recipe's weights belong to the recipe's model.
    if isinstance(data, str | Path):
        overrides["data.path"] = data
    names = [POSTHOC] if posthoc else []
    names += [] if recipe is None else [str(recipe)]
    settings = load_recipe(names, overrides | dict(arguments.get("settings") or {}), read_recipe)
    trusted = trusts(arguments.get("trust_code", False))
    # Typing FILE.py:FUNCTION trusts that file. Typing a run folder does not trust the code that it names.
    is_typed = isinstance(model, str) and kind_of(model) == kind_of(settings.model.name or "") == "file"
    job = Job(
        settings,
        posthoc,
        module=module,
        trusted=trusted or is_typed,
        trusts_transform=trusted or "data.transform" in overrides,
        fixed_classes="data.classes" in overrides,
        expect=path_or_none(arguments.get("expect")),
    )
    return _with_tensors(job, data) if isinstance(data, Dataset | DataLoader) else job


def run_job(job: Job, out: File, label: str, resume: bool, device: str, force: bool) -> Run | None:
    """Under torchrun, only rank zero gets the run."""
    chosen = choose_device(device)
    with _new_run_folder(out, file_stem(label), resume) as folder:
        run = fit_engine.train(job, folder, chosen, resume, force)
    if run:
        save_curves(run)
    return run


def _with_tensors(job: Job, data: TensorData) -> Job:
    """Set the preprocessing so that the model is given the very tensors that the data give."""
    settings = job.recipe.data
    known = None
    if settings.mean or settings.std:
        known = Normalisation(tuple(settings.mean or [0.0]), tuple(settings.std or [1.0]))
    source, normalisation = read_dataset(data, known)
    _, height, width, channels = source.train.images.shape
    settings.path = None
    settings.dataset = None
    settings.size = (height, width)
    settings.channels = channels
    settings.resize = settings.resize or "squash"
    settings.mean = list(normalisation.mean)
    settings.std = list(normalisation.std)
    return replace(job, images=source)


@contextmanager
def _new_run_folder(out: File, label: str, resume: bool) -> Iterator[Path]:
    """Rank zero chooses, or each process would make a folder of its own."""
    given = Path(out) if out else None
    folder = from_rank_zero(folder_for_training(given, label, resume) if rank() == 0 else Path())
    try:
        yield folder
    except KeyboardInterrupt as interrupt:
        raise Interrupted(folder) from interrupt


def _rank_zero_result(result: T | None) -> T:
    if result is None:
        raise NotRankZero("Only rank zero gets the result. Under torchrun, use the command line.")
    return result
