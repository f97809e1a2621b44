"""Questions about the data, the field, and the user's own hunches."""

from collections.abc import Sequence
from pathlib import Path

from flint_cli.api.arguments import Data, data_choice, images_of, listed, path_or_none, paths
from flint_cli.api.runs import Settings
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.config.recipe_files import load_recipe
from flint_cli.data.tensors import read_dataset
from flint_cli.features import dataset as dataset_engine
from flint_cli.features import drift as drift_engine
from flint_cli.features import probe as probe_engine
from flint_cli.features.dataset import DataOutput
from flint_cli.features.drift import DriftOutput
from flint_cli.features.fit import check_weights_current
from flint_cli.features.labels import LabelsOutput, Part, check_labels, embedders_at_hand
from flint_cli.features.probe import ProbeOutput
from flint_cli.run.remembered import remember_suspects
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError


def check_data(
    data: Data, *, require: str | Sequence[str] = (), settings: Settings | None = None, skip_bad: bool = False
) -> DataOutput:
    """Look for giveaways, copies and shared groups, as `flint data` does. `settings` are a recipe's `data.` keys."""
    for key in settings or {}:
        if not key.startswith("data."):
            raise InputError(f"--set {key}: only settings that begin with 'data.' apply to a data set.")
    is_path = isinstance(data, str | Path)
    recipe = load_recipe([], {"data.path": data if is_path else None, "data.skip_bad": skip_bad, **(settings or {})})
    in_memory = None if isinstance(data, str | Path) else read_dataset(data, None)[0]
    return DataOutput.of(dataset_engine.check_data(recipe.data, listed(require), in_memory))


def drift(
    run: Run,
    data: Data,
    *,
    labels: str | Path | None = None,
    require: str | Sequence[str] = (),
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> DriftOutput:
    """What changed between the run's training images and `data`, which need no labels."""
    if require and not stored_weights:
        check_weights_current(run)
    field = drift_engine.open_field(run, data_choice(run, data, None, skip_bad), path_or_none(labels))
    return DriftOutput.of(drift_engine.drift(run, field, listed(require)))


def probe(
    run: Run,
    data: Data | None = None,
    *,
    factors: str | Path | None = None,
    like: str | Path | Sequence[str | Path] = (),
    name: str = "like",
    words: str | Sequence[str] = (),
    patch: str | Path | Sequence[str | Path] = (),
    require: str | Sequence[str] = (),
    namer: str = DEFAULT_NAMER,
    split: str | None = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> ProbeOutput:
    """Test whether the classifier uses the `factors` of a table, or what examples, `words` or a `patch` show."""
    if require and not stored_weights:
        check_weights_current(run)
    options = probe_engine.ProbeOptions(
        path_or_none(factors), paths(like), listed(words), paths(patch), name, namer, listed(require)
    )
    return ProbeOutput.of(probe_engine.probe(run, images_of(run, data, split, skip_bad, "test"), options))


def labels(
    run: Run, data: Data | None = None, *, labels: str | Path | None = None, skip_bad: bool = False
) -> LabelsOutput:
    """The labels of both splits that may be wrong, likeliest first. `labels` is a table of reviewed ones."""
    run.require_one_answer("Looking for wrong labels")
    parts = {split: Part.of(images_of(run, data, split, skip_bad, split)) for split in ("train", "test")}
    embedders = embedders_at_hand(run, download=True)
    checked = check_labels(run, parts, embedders, path_or_none(labels))
    if checked.is_of_own_images:
        remember_suspects(run, checked.found, "labels")
    return LabelsOutput.of(checked)
