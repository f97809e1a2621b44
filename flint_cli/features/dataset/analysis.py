"""Checking the data at a path, or the images of a run as part of its check."""

from collections.abc import Sequence

import torch

from flint_cli.config.data import Data
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.data.sketches import COLUMN
from flint_cli.data.sources import read_source
from flint_cli.experiment import Estimate
from flint_cli.experiment.changes import figure
from flint_cli.features.dataset.findings import DataFindings, Listing, measure
from flint_cli.features.dataset.output import DataOutput
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.run.cache import Cache
from flint_cli.run.images import DataChoice, are_trained_on, own_split, training_images
from flint_cli.run.run import Run
from flint_cli.run.scored import predictions_of
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.statistics import groups_at
from flint_cli.verdict import Alert, Analysis, Context, Doubt, Fact, PageSection, Result

MEASURES = [Measure("giveaway", is_share=True, takes_subject=True), Measure("duplicates"), Measure("shared_groups")]
# The share of a split that may lack a group.
MOST_UNGROUPED = 0.05
# With this share of the checked images leaking, a figure can move by a point.
NOTABLE_LEAK = 0.01
QUESTION = "Can the test set be trusted?"


def check_data(settings: Data, require: Sequence[str], in_memory: Source | None = None) -> DataOutput:
    gates = parse_gates(require, MEASURES)
    source = in_memory or read_source(settings)
    listing = Listing(source.parts, settings)
    found = measure(listing)
    return DataOutput(listing, found, [_decide(gate, found) for gate in gates])


def _check_run(run: Run, images: ImageSet, gates: list[Gate]) -> DataOutput:
    """Of `images` beside the run's training images. The run keeps the result."""
    is_training = own_split(run, images) == "train"
    training = None if is_training else training_images(run, DataChoice())
    listing = Listing([training.samples, images.samples] if training else [images.samples], images.settings)
    found = Cache(run, "data", listing.fingerprint).record(DataFindings, lambda: on_rank_zero(lambda: measure(listing)))
    results = [
        _decide(gate, found)
        if training or is_training or gate.measure == "giveaway"
        else gate.unmet("the training images are not at hand")
        for gate in gates
    ]
    seen = None if is_training else are_trained_on(run, images)
    if seen is None or not seen.any() or not images.samples.labelled:
        return DataOutput(listing, found, results, run)
    predictions = predictions_of(run, images)
    right = predictions.predicted == predictions.labels
    kept = torch.from_numpy(~seen)
    without = figure(right[kept], groups_at(images.groups, kept)) if kept.any() else None
    return DataOutput(listing, found, results, run, int(seen.sum()), figure(right, images.groups), without)


def _decide(gate: Gate, found: DataFindings) -> GateResult:
    if gate.measure == "giveaway":
        return _decide_giveaway(gate, found)
    images = sum(found.images.values())
    if gate.measure == "duplicates":
        return gate.result(len(found.duplicates), images=images)
    if not found.group_column:
        return gate.unmet("no column names the groups; give a table with one, and set data.columns.group")
    if len(found.images) < 2:
        return gate.unmet("the data have only one split")
    for split, count in found.ungrouped.items():
        if count > MOST_UNGROUPED * found.images[split] and not found.shared_groups:
            return gate.unmet(f"{count:,} of the {found.images[split]:,} {split} images have no {found.group_column}")
    return gate.result(len(found.shared_groups), f"by the column {found.group_column}", images)


def _decide_giveaway(gate: Gate, found: DataFindings) -> GateResult:
    if not found.giveaways:
        return gate.unmet("it needs two classes with five images each")
    chosen = [one for one in found.giveaways if gate.subject in (None, one.source, one.source.removeprefix(COLUMN))]
    if not chosen:
        raise gate.unknown("source", gate.subject or "", [one.source for one in found.giveaways])
    estimates = [(one, Estimate(one.balanced_accuracy, *one.interval)) for one in chosen]
    return gate.worst([gate.bounded_result(value, one.images, f"from {one.source}") for one, value in estimates])


def analyse(context: Context, gates: list[Gate]) -> Result | None:
    if context.images is None:
        return None
    data = _check_run(context.run, context.images, gates)
    problems = data.problems(False)
    keys = {key: data[key] for key in ("giveaways", "duplicates", "shared_groups")} | {"leaked_images": data.leaked}
    without = data.accuracy_without and data.accuracy_without.value
    keys["accuracy_without_leaks"] = without if data.leaked else context.results["measures"].keys["accuracy"]
    facts = [Fact(QUESTION, "Not fully", " ".join(f"{card.title}." for card in problems), "doubt")] if problems else []
    doubts = []
    alerts = []
    if data.accuracy_with and data.leaked >= NOTABLE_LEAK * data.accuracy_with.images:
        facts = [Fact(QUESTION, "No", f"{problems[0].title}. {problems[0].lines[0]}", "bad")]
        step = "Take those images out of the test set, and check again. data/duplicates.csv lists the copies."
        doubts = [Doubt(cause="leaks", problem=problems[0].title, step=step, kinds=[])]
        alerts = [Alert("the test set leaks", "The test set shares images with the training set")]
    return Result(
        doubts=doubts,
        gates=data.gates,
        facts=facts,
        alerts=alerts,
        keys=keys,
        section=PageSection("Data", "What is wrong with the data", data.problems),
        write=(lambda folder: data.write_tables(folder / "data")) if data.found.duplicates else None,
        detail=data,
    )


ANALYSIS = Analysis("data-set", analyse, MEASURES, order=50)
