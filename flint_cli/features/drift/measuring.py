"""Finding the changes, trying each on the classifier, and choosing images that show it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flint_cli.cues import Bench, Reliance, located, try_edit
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.drift.appearance import look_different
from flint_cli.features.drift.changes import (
    Change,
    Shown,
    Side,
    broken_ties,
    changed_answers,
    changed_shares,
    is_also_in_test,
    merged,
)
from flint_cli.features.drift.figures import Accuracy, Answers, ToLabel, accuracies, answer_shares, worth_labelling
from flint_cli.features.drift.novelty import Novelty, find_novelty
from flint_cli.gates import Gate, GateResult, Measure, parse_gates
from flint_cli.run.cache import Cache
from flint_cli.run.images import DataChoice, training_class_sizes, training_images
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, score_splits, stored_predictions, training_predictions
from flint_cli.support.errors import InputError
from flint_cli.support.progress import track
from flint_cli.support.records import Record
from flint_cli.support.statistics import group_count

MEASURES = [Measure("drift")]
# With fewer images, even a share that goes from a third to two thirds is within chance.
FEWEST_IN_FIELD = 50
MOST_CHANGES = 8
SHOWN = 6
NO_TRAINING_IMAGES = "the training images are not at hand, so flint could not look for what is new"


class DriftFindings(Record):
    """`changes` are worst first. So many `smaller` ones were left out."""

    images: int
    labelled: int
    changes: list[Change]
    smaller: int
    answers: list[Answers]
    accuracy: list[Accuracy]
    to_label: list[ToLabel]
    blind: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    run: Run
    training: ImageSet | None
    field: ImageSet
    found: DriftFindings
    gates: list[GateResult]


def drift(run: Run, field: ImageSet, require: Sequence[str]) -> Drift:
    gates = parse_gates(require, MEASURES)
    training = training_images(run, DataChoice())
    cache = Cache(run, "drift", field, training is None)
    found = cache.record(DriftFindings, lambda: _Measurer(run, field).findings(training))
    return Drift(run, training, field, found, [_decided(gate, found) for gate in gates])


def _decided(gate: Gate, found: DriftFindings) -> GateResult:
    result = gate.result(sum(change.matters for change in found.changes), images=found.images)
    if found.images < FEWEST_IN_FIELD:
        return result.refused(f"too few images: it needs {FEWEST_IN_FIELD}", FEWEST_IN_FIELD)
    return result.refused(found.blind) if found.blind and result.met else result


class _Measurer:
    def __init__(self, run: Run, field: ImageSet):
        reference = training_predictions(run)
        if reference is None:
            raise InputError(f"{run.path} has stored nothing of its training images, and they are gone. Fit it again.")
        self.run = run
        self.images = ImagePool(score_splits(run, field), reference)
        self.field = self.images.audited
        self.training = self.images.splits[-1]
        groups = group_count(self.training.groups) if self.training is not self.field else None
        self.before = Side.of(reference, groups, training_class_sizes(run))
        self.after = Side.of(self.field.predictions, group_count(self.field.groups))
        self.presence = self.images.presence

    @cached_property
    def bench(self) -> Bench:
        bench = Bench(self.run, self.images)
        # In the field the classes may no longer be told apart.
        bench.gaps = ImagePool([self.training]).gaps(bench.classify, self.run.task)
        return bench

    def findings(self, training: ImageSet | None) -> DriftFindings:
        run = self.run
        test = stored_predictions(run, run.manifest.data.fingerprints["test"])
        sides = [self.before.predictions, self.after.predictions]
        found = changed_shares(self.before, self.after, self.presence, ~run.scan.dead)
        if test and training:
            # A classifier that has learnt its training images by heart finds other things in any fresh image.
            beyond = [one for one in found if not is_also_in_test(one, Side.of(test, None), self.presence)]
            found = found if beyond == found or look_different(training, self.field.images) else beyond
        found = merged(found + broken_ties(sides[0], test, sides[1], run.classes), sides)
        changes: list[Change] = []
        for change in track(found, "Trying the changes", min(len(found), MOST_CHANGES)):
            if len(changes) >= MOST_CHANGES and any(other.matters for other in changes):
                break
            changes.append(self._tried(change))
        smaller = len(found) - len(changes)
        novelty = find_novelty(run, self.images)
        changes += [self._tried_new(novelty)] if novelty else []
        answers = changed_answers(self.before, Side.of(test, None) if test else None, self.after, run.classes)
        if answers and not any(change.relied_on for change in changes):
            changes.append(self._with_answered(answers))
        changes.sort(key=_worst_first)
        touched = {_reason(change): self._touched(change, novelty) for change in changes if change.matters}
        return DriftFindings(
            images=len(self.field),
            labelled=int((self.field.predictions.labels >= 0).sum()),
            changes=changes,
            smaller=smaller,
            answers=answer_shares(self.before, self.after, run.classes),
            accuracy=accuracies(self.field, test, changes, self.presence, run.classes),
            to_label=worth_labelling(self.field, touched, run.classes),
            blind=None if self.training.split == "train" else NO_TRAINING_IMAGES,
        )

    def _tried(self, change: Change) -> Change:
        """The donors are of the side on which the attributes are commoner."""
        images = self.images
        has = images.having(change.attributes[:1])
        ordered = images.as_hosts if change.kind == "commoner" else images.as_donors
        cells = images.predictions.cells
        donors = ordered(has & (images.predictions.winners == change.attributes[0]).flatten(1).any(1))
        reliance = self._reliance(donors, ~has, lambda rows: cells(change.attributes, rows))
        before = self._shown(self.training, change, False) if self.training.split == "train" else []
        shown = {"shown_before": before, "shown_after": self._shown(self.field, change, True)}
        return change.model_copy(update={"reliance": reliance, **shown})

    def _tried_new(self, novelty: Novelty) -> Change:
        lacking = torch.arange(len(self.images)) >= len(self.field)
        places = dict(zip(novelty.rows.tolist(), novelty.cells, strict=True))
        donors = novelty.rows[novelty.new]
        reliance = self._reliance(donors, lacking, lambda rows: torch.stack([places[row] for row in rows.tolist()]))
        indices = self.field.predictions.indices
        after = [Shown(index=int(indices[row]), cells=places[row].tolist()) for row in _spread(donors).tolist()]
        before = [Shown(index=index, cells=[]) for index in _spread(self.training.predictions.indices).tolist()]
        return novelty.change.model_copy(update={"reliance": reliance, "shown_before": before, "shown_after": after})

    def _with_answered(self, change: Change) -> Change:
        def shown(scored: ScoredImages) -> list[Shown]:
            indices = scored.predictions.indices[self._is_answered(scored, change)]
            return [Shown(index=index, cells=[]) for index in _spread(indices).tolist()]

        before = shown(self.training) if self.training.split == "train" else []
        return change.model_copy(update={"shown_before": before, "shown_after": shown(self.field)})

    def _is_answered(self, scored: ScoredImages, change: Change) -> Tensor:
        return scored.predictions.predicted == self.run.classes.index(change.class_name or "")

    def _reliance(self, donors: Tensor, lacking: Tensor, cells: Callable[[Tensor], Tensor]) -> Reliance | None:
        return try_edit(self.bench, located(self.bench, donors, lacking, cells), MOST_CHANGES)[0]

    def _shown(self, scored: ScoredImages, change: Change, is_field: bool) -> list[Shown]:
        """Images that have the attribute where it is commoner, and typical ones on the other side."""
        predictions = scored.predictions
        order = predictions.level(change.attributes[:1]).argsort(descending=True, stable=True)
        has = self.presence.has(predictions, change.attributes[:1])
        if change.class_name:
            classes = predictions.labels if change.by_labels else predictions.predicted
            is_own = classes == self.run.classes.index(change.class_name)
            has_spread = (
                change.others is not None and change.others[1] - change.others[0] > change.before - change.after
            )
            wanted = (has & ~is_own if has_spread else ~has & is_own) if is_field else has & is_own
        else:
            wanted = has if is_field == (change.kind == "commoner") else ~has
        rows = order[wanted[order]]
        clearest = rows if has[rows].any() else rows.flip(0)
        rows = _spread(clearest[: max(len(rows) // 2, SHOWN)])
        maps = predictions.cells(change.attributes, rows)
        return [
            Shown(index=int(predictions.indices[row]), cells=cells.tolist() if has[row] and cells.any() else [])
            for row, cells in zip(rows.tolist(), maps, strict=True)
        ]

    def _touched(self, change: Change, novelty: Novelty | None) -> Tensor:
        """The field's images (N,) on which a change bears."""
        if change.kind == "answers":
            return self._is_answered(self.field, change)
        if novelty and change.kind == "new":
            return torch.isin(torch.arange(len(self.field)), novelty.rows[novelty.new])
        return self.presence.has(self.field.predictions, change.attributes[:1]) != (change.kind == "rarer")


def _spread(ordered: Tensor) -> Tensor:
    """A few of `ordered` (n,), evenly spaced, so that they are typical and not the most extreme."""
    return ordered[:: max(len(ordered) // SHOWN, 1)][:SHOWN]


def _worst_first(change: Change) -> tuple[bool, bool, bool, float]:
    """By how far the change moves the classifier's scores over the whole set."""
    reliance = change.reliance
    pull = max(reliance.effect, reliance.shift or 0) if reliance else 0
    return not change.relied_on, not change.matters, not change.by_labels, -change.size * max(pull, 1e-3)


def _reason(change: Change) -> str:
    if change.kind == "new":
        return "it shows something new"
    if change.kind == "answers":
        return "its answer has become commoner"
    return f"it {'lacks' if change.kind == 'rarer' else 'has'} attribute {change.attributes[0]}"
