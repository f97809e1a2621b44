"""Checking the data at a path, or the images of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from flint_cli.config.data import Data
from flint_cli.data.descriptors import COLUMN
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.data.sources import read_source
from flint_cli.experiment import Estimate
from flint_cli.experiment.changes import figure
from flint_cli.features.dataset.findings import DataFindings, measure
from flint_cli.features.dataset.listing import Listing
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.run.cache import Cache
from flint_cli.run.images import DataChoice, are_trained_on, own_split, training_images
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run
from flint_cli.run.scored import predictions_of
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.statistics import groups_at

MEASURES = [Measure("giveaway", is_share=True, takes_subject=True), Measure("duplicates"), Measure("shared_groups")]
# The share of a split that may lack a group.
MOST_UNGROUPED = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class DataCheck:
    """With a `run`, so many of its checked images are `leaked`, and the others give the `accuracy_without` them."""

    listing: Listing
    found: DataFindings
    gates: list[GateResult] = field(default_factory=list)
    run: Run | None = None
    leaked: int = 0
    accuracy_with: Figure | None = None
    accuracy_without: Figure | None = None


def check_data(settings: Data, require: Sequence[str], in_memory: Source | None = None) -> DataCheck:
    gates = parse_gates(require, MEASURES)
    source = in_memory or read_source(settings)
    listing = Listing.of(source.parts, settings)
    found = measure(listing)
    return DataCheck(listing, found, [_decide(gate, found) for gate in gates])


def current_data_check(run: Run, images: ImageSet, gates: list[Gate]) -> DataCheck:
    """Of `images` beside the run's training images. The run keeps the result."""
    is_training = own_split(run, images) == "train"
    training = None if is_training else training_images(run, DataChoice())
    listing = Listing.of([training.samples, images.samples] if training else [images.samples], images.settings)
    found = Cache(run, "data", listing.fingerprint).record(DataFindings, lambda: on_rank_zero(lambda: measure(listing)))
    results = [
        _decide(gate, found)
        if training or is_training or gate.measure == "giveaway"
        else gate.unmet("the training images are not at hand")
        for gate in gates
    ]
    seen = None if is_training else are_trained_on(run, images)
    if seen is None or not seen.any() or not images.samples.labelled:
        return DataCheck(listing, found, results, run)
    predictions = predictions_of(run, images)
    right = predictions.predicted == predictions.labels
    kept = torch.from_numpy(~seen)
    without = figure(right[kept], groups_at(images.groups, kept)) if kept.any() else None
    return DataCheck(listing, found, results, run, int(seen.sum()), figure(right, images.groups), without)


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
