"""How well the interpreter speaks for the classifier on some images, and the gates on that."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from flint_cli.data.image_table import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.features.evaluate.data_shift import shift_behind
from flint_cli.features.evaluate.metrics import agreement, all_measures, answers_only, measure_groups
from flint_cli.features.evaluate.output import Evaluation
from flint_cli.features.evaluate.requirements import GROUP_MEASURES, WITH_GROUPS, check_measures
from flint_cli.features.evaluate.trust import metric_warnings
from flint_cli.gates import GateResult, parse_gates
from flint_cli.run.cache import Cache, provenance
from flint_cli.run.images import are_trained_on, own_split
from flint_cli.run.measures import Agreement, Measures
from flint_cli.run.predictions import MOST_IMAGES, Collector, Predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import fitted_predictions, keep_predictions, predictions_of, stored_predictions
from flint_cli.support.errors import InputError, listing
from flint_cli.support.sharing import on_rank_zero

# The measures that need no scores, and so no second pass over a part of the images.
FROM_ANSWERS = {*Agreement.model_fields, *GROUP_MEASURES, "balanced_accuracy", "recall", "precision"}


def evaluate(
    run: Run,
    images: ImageSet,
    require: Sequence[str] = (),
    deletion_images: int | None = None,
    groups: Path | None = None,
    of_training: bool = False,
    reuse: bool = False,
) -> Evaluation:
    """Gates leave out images that were trained on, unless the training split was asked for: `of_training`.

    With `reuse`, the figures come from the run if they are there.
    """
    gates = parse_gates(require, WITH_GROUPS)
    membership = read_groups(groups, images.samples) if groups else None
    labels = images.labels.cpu()
    for gate in gates:  # An unknown name is refused before the work.
        check_measures(gate, run.measures, measure_groups(membership, labels, labels))
    seen = np.zeros(len(images), bool) if of_training else _trained_on(run, images)
    if gates and seen.all():
        raise InputError(
            f"All {len(images):,} of these images were trained on, chose the model, are copies of such images, share a "
            "group with one, or can no longer be told from them, so they cannot pass a gate. Gate on other images."
        )
    # A fit under a budget measures deletion and removal on fewer images than a gate would.
    needs_deletion = any(gate.measure.startswith(("deletion", "removal")) for gate in gates)
    is_as_fitted = reuse and own_split(run, images) == "test"
    fitted = fitted_predictions(run, images) if is_as_fitted and not needs_deletion else None
    if fitted and len(fitted) == len(images):
        measures, answers = _counted(run, images, fitted)  # Their groups may have been edited since.
    else:
        measures, answers = _measured(run, images, deletion_images, reuse)
    by_group = measure_groups(membership, labels, answers.predicted, images.groups)

    def without(left_out: np.ndarray, note: str) -> list[GateResult]:
        """The gates on the images that are not `left_out` (N,). A group that had only such images stays, empty."""
        is_kept = torch.from_numpy(~left_out)
        kept = images.subset(np.flatnonzero(~left_out))
        if all(gate.measure in FROM_ANSWERS for gate in gates) and len(images) <= MOST_IMAGES:
            figures, _ = _counted(run, kept, predictions_of(run, images)[is_kept])
        else:
            figures, _ = _measured(run, kept, deletion_images if needs_deletion else 0, reuse)
        kept_groups = measure_groups(membership, labels.where(is_kept, -1), answers.predicted, images.groups)
        found = [check_measures(gate, figures, kept_groups, run.measures) for gate in gates]
        return [one.model_copy(update={"note": "; ".join(filter(None, [one.note, note]))}) for one in found]

    results = [check_measures(gate, measures, by_group, run.measures) for gate in gates]
    if gates and seen.any():
        note = f"without the {seen.sum():,} images that were trained on, chose the model, or leak from those"
        results = without(seen, note)
    if gates and (repeats := _repeats(images) & ~seen).any():
        # Many copies of an easy image must not outweigh the rest, nor a failure on a copy go unseen.
        once = without(seen | repeats, f"without {repeats.sum():,} repeats of an image")
        results = [one if every.met and not one.met else every for every, one in zip(results, once, strict=True)]
    warnings = list(measures.warnings)
    if seen.any() and not is_as_fitted:  # A check repeats the fit's own warning about its test images.
        warnings.append(
            f"{seen.sum():,} of these {len(images):,} images were trained on, chose the model, are copies of such "
            "images, or share a group with one, so the figures are too optimistic. Gates leave those images out."
        )
    if by_group and (empty := [name for name, row in by_group.per_group.items() if not row.images]):
        warnings.append(f"These groups have no labelled image, so they cannot be the worst: {listing(empty)}.")
    measures = measures.model_copy(update={"warnings": warnings})
    return Evaluation(run, provenance(run, images), images, measures, answers, by_group, results)


def _measured(run: Run, images: ImageSet, deletion_images: int | None, reuse: bool) -> tuple[Measures, Predictions]:
    cache = Cache(run, "measures", images, deletion_images)
    if reuse and (entry := cache.read(Measures)):
        measures, answers = entry.record, Predictions(**entry.tensors)
    else:
        collector = Collector(len(images), run.attribute_count, run.recipe.seed)
        measures, answers = all_measures(
            run.model, images, run.manifest, run.scan, run.tree, run.threshold, collector, deletion_images
        )
        keep_predictions(run, images, collector.predictions())
        cache.write(measures, asdict(answers))
    training = stored_predictions(run, run.manifest.data.fingerprints["train"])
    shift = training and shift_behind(training, predictions_of(run, images, MOST_IMAGES), run.classes, run.labels)
    return measures.model_copy(update={"warnings": metric_warnings(measures, shift or None)}), answers


def _counted(run: Run, images: ImageSet, found: Predictions) -> tuple[Measures, Predictions]:
    """The fit's measures, with all that follows from the answers counted on `images`."""
    answers = replace(answers_only(found), indices=torch.arange(len(images)))
    ranked = [dict(row) for row in run.measures.per_class.values()]
    counted = agreement(answers, run.tree.predict(found.activations), run.classes, ranked, images.groups)
    return run.measures.model_copy(update=dict(counted)), answers


def _repeats(images: ImageSet) -> np.ndarray:
    """Which images (N,) are a near copy of an earlier one with the same labels."""
    copies = on_rank_zero(lambda: images.copies)
    _, first = np.unique(np.column_stack([copies, images.samples.targets]), axis=0, return_index=True)
    return ~np.isin(np.arange(len(images)), first)


def _trained_on(run: Run, images: ImageSet) -> np.ndarray:
    """Which of `images` (N,) were trained on. If a hold-out can no longer be told from the rest, any may have been."""
    seen = are_trained_on(run, images)
    if seen is not None:
        return seen
    data = run.manifest.data
    return np.full(len(images), images.settings.path == data.source and data.held_out and not own_split(run, images))
