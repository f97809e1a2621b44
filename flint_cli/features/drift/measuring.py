"""Finding the changes, trying each on the classifier, and choosing images that show it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues import Bench, located, try_edit
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import FEWEST_IMAGES, ImagePool, evenly
from flint_cli.features.drift import changes
from flint_cli.features.drift.changes import MOST_CHANGES, SHOWN, DriftChange, Shown, Side, cohens_h, is_change, some_of
from flint_cli.features.drift.figures import DriftFindings, accuracies, answer_shares, worth_labelling
from flint_cli.features.drift.output import FEWEST_IN_FIELD, Drift
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.run.cache import Cache
from flint_cli.run.images import DataChoice, training_class_sizes, training_images
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, read_cells, score_splits, stored_predictions, training_predictions
from flint_cli.support.errors import InputError
from flint_cli.support.progress import track
from flint_cli.support.statistics import group_count

MEASURES = [Measure("drift")]
NO_TRAINING_IMAGES = "the training images are not at hand, so flint could not look for what is new"
# So many training images make the bank of known cells, as many others show what is usual, and twice as many are tried.
IMAGES = 200
# An image is new if its strangest cells are stranger than those of this share of the usual images.
USUAL = 0.95
STRANGEST = 3


def drift(run: Run, field: ImageSet, require: Sequence[str]) -> Drift:
    gates = parse_gates(require, MEASURES)
    training = training_images(run, DataChoice())
    found = Cache(run, "drift", field, training is None).record(DriftFindings, lambda: _findings(run, field, training))
    return Drift(run, training, field, found, [_decided(gate, found) for gate in gates])


def _decided(gate: Gate, found: DriftFindings) -> GateResult:
    result = gate.result(sum(change.matters for change in found.changes), images=found.images)
    if found.images < FEWEST_IN_FIELD:
        return result.refused(f"too few images: it needs {FEWEST_IN_FIELD}", FEWEST_IN_FIELD)
    return result.refused(found.blind) if found.blind and result.met else result


def _findings(run: Run, images: ImageSet, training: ImageSet | None) -> DriftFindings:
    reference = training_predictions(run)
    if reference is None:
        raise InputError(f"{run.path} has stored nothing of its training images, and they are gone. Fit it again.")
    pool = ImagePool(score_splits(run, images), reference)
    field = pool.audited
    test = stored_predictions(run, run.manifest.data.fingerprints["test"])
    groups = group_count(pool.training.groups) if pool.training is not field else None
    before = Side.of(reference, groups, training_class_sizes(run))
    after = Side.of(field.predictions, group_count(field.groups))
    seen = changes.changed_shares(before, after, pool.presence, ~run.scan.dead)
    if test and training:
        # A classifier that has learnt its training images by heart finds other things in any fresh image.
        beyond = [one for one in seen if not changes.is_also_in_test(one, Side.of(test), pool.presence)]
        seen = seen if beyond == seen or changes.look_different(training, images) else beyond
    seen += changes.broken_correlations(reference, test, field.predictions, run.classes)
    found = _tried_in_turn(Bench(run, pool), changes.merged(seen, [reference, field.predictions]))
    answers = changes.changed_answers(before, Side.of(test) if test else None, after, run.classes)
    if answers and not any(change.relied_on for change in found):
        found.append(_with_answered(pool, answers, run.classes.index(answers.class_name or "")))
    found.sort(key=_worst_first)
    return DriftFindings(
        images=len(field),
        labelled=int((field.predictions.labels >= 0).sum()),
        changes=found,
        answers=answer_shares(before, after, run.classes),
        accuracy=accuracies(field, test, found, pool.presence, run.classes),
        to_label=worth_labelling(field, found, run.classes),
        blind=None if pool.training.split == "train" else NO_TRAINING_IMAGES,
    )


def _tried_in_turn(bench: Bench, seen: list[DriftChange]) -> list[DriftChange]:
    """The first few, or as many as it takes to find one that matters, and then whatever is new."""
    # In the field the classes may no longer be told apart.
    bench.gaps = ImagePool([bench.images.training]).gaps(bench.classify, bench.run.task)
    tried: list[DriftChange] = []
    for change in track(seen, "Trying the changes", min(len(seen), MOST_CHANGES)):
        if len(tried) >= MOST_CHANGES and any(other.matters for other in tried):
            break
        tried.append(_tried(bench, change))
    return [*tried, *filter(None, [_novelty(bench)])]


def _tried(bench: Bench, change: DriftChange) -> DriftChange:
    """The donors are of the side on which the attributes are commoner."""
    pool = bench.images
    has = pool.having(change.attributes[:1])
    ordered = pool.as_hosts if change.kind == "commoner" else pool.as_donors
    donors = ordered(has & (pool.predictions.winners == change.attributes[0]).flatten(1).any(1))
    design = located(bench, donors, ~has, lambda rows: pool.predictions.cells(change.attributes, rows))
    update = {
        "reliance": try_edit(bench, design, MOST_CHANGES)[0],
        "shown_before": _shown(bench, pool.training, change, False) if pool.training.split == "train" else [],
        "shown_after": _shown(bench, pool.audited, change, True),
        "touched": (has[: len(pool.audited)] != (change.kind == "rarer")).nonzero()[:, 0].tolist(),
    }
    return change.model_copy(update=update)


def _with_answered(pool: ImagePool, change: DriftChange, c: int) -> DriftChange:
    training, field = pool.training.predictions, pool.audited.predictions
    update = {
        "shown_before": some_of(training.indices[training.predicted == c]) if pool.training.split == "train" else [],
        "shown_after": some_of(field.indices[field.predicted == c]),
        "touched": (field.predicted == c).nonzero()[:, 0].tolist(),
    }
    return change.model_copy(update=update)


def _shown(bench: Bench, scored: ScoredImages, change: DriftChange, is_field: bool) -> list[Shown]:
    """Images that have the attribute where it is commoner, and typical ones on the other side."""
    predictions = scored.predictions
    order = predictions.level(change.attributes[:1]).argsort(descending=True, stable=True)
    has = bench.images.presence.has(predictions, change.attributes[:1])
    if change.class_name and change.others:
        classes = predictions.labels if change.by_labels else predictions.predicted
        is_own = classes == bench.run.classes.index(change.class_name)
        has_spread = change.others[1] - change.others[0] > change.before - change.after
        wanted = (has & ~is_own if has_spread else ~has & is_own) if is_field else has & is_own
    else:
        wanted = has if is_field == (change.kind == "commoner") else ~has
    rows = order[wanted[order]]
    clearest = rows if has[rows].any() else rows.flip(0)
    rows = evenly(clearest[: max(len(rows) // 2, SHOWN)], SHOWN)
    return [
        Shown(index=int(predictions.indices[row]), cells=cells.tolist() if has[row] and cells.any() else [])
        for row, cells in zip(rows.tolist(), predictions.cells(change.attributes, rows), strict=True)
    ]


def _worst_first(change: DriftChange) -> tuple[bool, bool, bool, float]:
    """By how far the change moves the classifier's scores over the whole set."""
    pull = max(change.reliance.effect, change.reliance.shift or 0) if change.reliance else 0
    return not change.relied_on, not change.matters, not change.by_labels, -change.size * max(pull, 1e-3)


def _novelty(bench: Bench) -> DriftChange | None:
    """Parts of the field's images that are unlike any in training, so that no attribute was learnt for them."""
    run, images = bench.run, bench.images
    order = images.audited_first
    field = order[: len(images.audited)][: 2 * IMAGES]
    training = order[len(images.audited) :]
    is_known = images.units[training].unique(return_inverse=True)[1] % 2 == 0
    known, usual = training[is_known][:IMAGES], training[~is_known][:IMAGES]
    if min(len(known), len(usual), len(field)) < 2 * FEWEST_IMAGES:
        return None
    bank = F.normalize(images.mapped(lambda pixels: read_cells(run, pixels), known).flatten(0, 2), dim=1)

    def distances(pixels: Tensor) -> Tensor:
        cells = F.normalize(read_cells(run, pixels).cpu(), dim=3)
        return torch.stack([1 - (image @ bank.T).amax(2) for image in cells])

    maps = [images.mapped(distances, rows, "Looking for what is new") for rows in (usual, field)]
    scores = [cells.flatten(1).topk(min(STRANGEST, cells[0].numel())).values.mean(1) for cells in maps]
    level = scores[0].quantile(USUAL, interpolation="higher")
    after = (scores[1] > level).float().mean()
    h = cohens_h(torch.tensor(1 - USUAL), after)
    if h < 0 or not is_change(h, (len(usual), len(field)), 1):
        return None
    strangest = scores[1].argsort(descending=True)[: int((scores[1] > level).sum())]
    excess = (maps[1] - maps[0].flatten().quantile(USUAL)).clamp_min(0)
    places = dict(zip(field.tolist(), excess, strict=True))
    new = field[strangest]
    lacking = ~images.is_of(images.audited)
    design = located(bench, new, lacking, lambda rows: torch.stack([places[row] for row in rows.tolist()]))
    indices = images.predictions.indices
    return DriftChange(
        kind="new",
        before=round(1 - USUAL, 6),
        after=float(after),
        size=float(h),
        reliance=try_edit(bench, design, MOST_CHANGES)[0],
        shown_before=some_of(images.training.predictions.indices),
        shown_after=[Shown(index=int(indices[row]), cells=places[row].tolist()) for row in evenly(new, SHOWN).tolist()],
        touched=new.tolist(),
    )
