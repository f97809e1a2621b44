"""The analyses. `data` is the run's own unless a path, Dataset or DataLoader is given."""

from pathlib import Path

from flint_cli.api.arguments import (
    Data,
    File,
    Files,
    Settings,
    Texts,
    data_choice,
    images_of,
    listed,
    path_or_none,
    paths,
    text_or_none,
)
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.config.recipe_files import load_recipe
from flint_cli.data.tensors import read_dataset
from flint_cli.embeddings.vectors import embedders_at_hand
from flint_cli.features import audit as audit_engine
from flint_cli.features import compare as compare_engine
from flint_cli.features import dataset as dataset_engine
from flint_cli.features import drift as drift_engine
from flint_cli.features import evaluate as evaluate_engine
from flint_cli.features import probe as probe_engine
from flint_cli.features import slices as slices_engine
from flint_cli.features.fit import check_weights_current
from flint_cli.features.labels import LabelCheck, LabelledSplit, check_labels
from flint_cli.run.remembered import remember_suspects
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.sharing import on_rank_zero


def evaluate(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    out: File = None,
    require: Texts = (),
    deletion_images: int | None = None,
    groups: File = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
    force: bool = False,
) -> evaluate_engine.Evaluation:
    """The measures. The result is also the object that `flint evaluate --json` prints, and is saved in `out`."""
    if require and not stored_weights:
        check_weights_current(run)
    images = images_of(run, data, split, skip_bad, "test")
    of_training = split == "train"
    result = evaluate_engine.evaluate(run, images, listed(require), deletion_images, path_or_none(groups), of_training)
    on_rank_zero(lambda: result.deliver(out, "evaluate", force))
    return result


def audit(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    require: Texts = (),
    trials: int | None = None,
    pairs: bool = True,
    everything: bool = False,
    subject: File = None,
    review: File = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> audit_engine.AuditOutput:
    """Find shortcuts, and prove them on the classifier itself. `everything` is `--all`."""
    if require and not stored_weights:
        check_weights_current(run)
    options = audit_engine.AuditRequest(
        listed(require), trials, pairs, everything, text_or_none(subject), path_or_none(review), kept=False
    )
    return audit_engine.AuditOutput.of(audit_engine.audit(run, images_of(run, data, split, skip_bad, "test"), options))


def slices(
    run: Run, data: Data | None = None, *, split: str | None = None, skip_bad: bool = False
) -> slices_engine.Slices:
    """Where the classifier fails, every mistake, and how the images differ from the training images."""
    images = images_of(run, data, split, skip_bad, "test")
    return slices_engine.slices(run, images)


def check_data(
    data: Data, *, require: Texts = (), settings: Settings | None = None, skip_bad: bool = False
) -> dataset_engine.DataOutput:
    """Look for giveaways, copies and shared groups, as `flint data` does. `settings` are a recipe's `data.` keys."""
    for key in settings or {}:
        if not key.startswith("data."):
            raise InputError(f"--set {key}: only settings that begin with 'data.' apply to a data set.")
    is_path = isinstance(data, str | Path)
    recipe = load_recipe([], {"data.path": data if is_path else None, "data.skip_bad": skip_bad, **(settings or {})})
    in_memory = None if isinstance(data, str | Path) else read_dataset(data, None)[0]
    return dataset_engine.check_data(recipe.data, listed(require), in_memory)


def drift(
    run: Run,
    data: Data,
    *,
    labels: File = None,
    require: Texts = (),
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> drift_engine.Drift:
    """What changed between the run's training images and `data`, which need no labels."""
    if require and not stored_weights:
        check_weights_current(run)
    field = drift_engine.open_field(run, data_choice(run, data, None, skip_bad), path_or_none(labels))
    return drift_engine.drift(run, field, listed(require))


def probe(
    run: Run,
    data: Data | None = None,
    *,
    factors: File = None,
    like: Files = (),
    name: str = "like",
    words: Texts = (),
    patch: Files = (),
    require: Texts = (),
    namer: str = DEFAULT_NAMER,
    split: str | None = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> probe_engine.Probe:
    """Test whether the classifier uses the `factors` of a table, or what examples, `words` or a `patch` show."""
    if require and not stored_weights:
        check_weights_current(run)
    options = probe_engine.ProbeOptions(
        path_or_none(factors), paths(like), listed(words), paths(patch), name, namer, listed(require)
    )
    return probe_engine.probe(run, images_of(run, data, split, skip_bad, "test"), options)


def labels(run: Run, data: Data | None = None, *, labels: File = None, skip_bad: bool = False) -> LabelCheck:
    """The labels of both splits that may be wrong, likeliest first. `labels` is a table of reviewed ones."""
    run.require_one_answer("Looking for wrong labels")
    parts = {split: LabelledSplit.of(images_of(run, data, split, skip_bad, split)) for split in ("train", "test")}
    embedders = list(embedders_at_hand(run, download=True))
    checked = check_labels(run, parts, embedders, path_or_none(labels))
    if checked.is_of_own_images:
        remember_suspects(run, checked.found, "labels")
    return checked


def compare(
    old: Run,
    new: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    require: Texts = (),
    groups: File = None,
    findings: bool = True,
    subject: File = None,
    review: File = None,
    skip_bad: bool = False,
    stored_weights: bool = False,
) -> compare_engine.Comparison:
    """What changed from `old` to `new`, on the same images: `data`, or else the test images of `new`."""
    if require and not stored_weights:
        check_weights_current(new)  # A retraining overwrites the old run's file on purpose.
    options = compare_engine.CompareOptions(
        old,
        listed(require),
        path_or_none(groups),
        findings,
        text_or_none(subject),
        path_or_none(review),
        split == "train",
    )
    images = images_of(new, data, split, skip_bad, "test")
    return compare_engine.compare(new, images, options)
