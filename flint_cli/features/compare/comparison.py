"""Two runs' classifiers on the same images: what was mended and broken, and what came and went."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.image_table import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.experiment.changes import changed_images, paired_change, slice_changes, worst_slices
from flint_cli.features.audit import Audit, AuditRequest, current_audit
from flint_cli.features.compare.changes import MEASURES, Changes, check_changes, check_known
from flint_cli.features.naming import similarity
from flint_cli.features.repair import labelled
from flint_cli.features.slices import SlicesOptions, slice_title, slices
from flint_cli.gates import GateResult, parse_gates
from flint_cli.run.images import are_trained_on
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import ChangedImage
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, predictions_of
from flint_cli.support.errors import InputError, listing
from flint_cli.support.records import Record
from flint_cli.support.statistics import groups_at
from flint_cli.verdict import Finding

# Attributes are the same if their maps correlate by this much, as when names are carried.
LEAST_SIMILARITY = 0.5


@dataclass(frozen=True)
class CompareOptions:
    """Without `findings`, neither run is audited. Gates leave out training images, unless they are `of_training`."""

    old: Run
    require: Sequence[str] = ()
    groups: Path | None = None
    findings: bool = True
    subject: str | None = None
    review: Path | None = None
    of_training: bool = False


class FindingChange(Record):
    """A shortcut of the `old` run, the `new` one, or both."""

    status: Literal["went", "came", "stayed"]
    old: Finding | None
    new: Finding | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`went` are the old run's attributes that are like none of the new one's, and `came` the reverse.

    `findings` is None unless both audits measured something. `data` is the images' fingerprint.
    """

    old: Run
    new: Run
    data: str
    changes: Changes
    changed: list[ChangedImage]
    went: list[int]
    came: list[int]
    findings: list[FindingChange] | None
    warnings: list[str]
    gates: list[GateResult]


@dataclass(frozen=True)
class _Side:
    """A run, the images as it takes them, and its audit of them."""

    word: str
    run: Run
    images: ImageSet
    audit: Audit | None


def compare(run: Run, images: ImageSet, options: CompareOptions) -> Comparison:
    """`run` is the new one, and `images` are as it takes them."""
    gates = parse_gates(options.require, MEASURES)
    for gate in gates:
        check_known(gate, run.classes)
    seen = {word: are_trained_on(one, images) for word, one in (("old", options.old), ("new", run))}
    warnings = [
        f"The {word} run was trained on {rows.sum():,} of these {len(images):,} images, which flatters it."
        for word, rows in seen.items()
        if rows is not None and rows.any()
    ]
    if gates and warnings and not options.of_training:
        images = _unseen(images, [rows for rows in seen.values() if rows is not None])
        warnings.append("To decide the gates, those images were left out.")
    as_old = _as_taken_by(options.old, run, _labelled(images))
    groups = read_groups(options.groups, images.samples) if options.groups else []
    old = _side("old", options.old, as_old, options)
    new = _side("new", run, images, options)
    before, after = _cases(predictions_of(old.run, old.images), predictions_of(run, images))
    in_new_order = torch.tensor([run.answers.index(name) for name in old.run.answers])
    before = replace(before, labels=in_new_order[before.labels], predicted=in_new_order[before.predicted])
    alike = _similarity(old, new)
    findings = _finding_changes(old.audit, new.audit)
    members = _found_slices(old) | _found_slices(new) | _group_members(groups)
    members = {name: chosen[before.indices] for name, chosen in members.items()}
    units = groups_at(images.groups, before.indices)
    changes = _changes(before.labels, before.predicted, after, run.classes, members, findings, units)
    doubts = new.audit.doubts if new.audit else []
    is_constant = len(after.unique()) == 1
    doubt = f"{doubts[0].problem}. {doubts[0].step}" if doubts else None
    changes = changes.model_copy(update={"doubt": doubt, "is_constant": is_constant})
    return Comparison(
        old=old.run,
        new=run,
        data=images.fingerprint,
        changes=changes,
        changed=changed_images(ScoredImages("data", images, before), after, run.answers),
        went=(~alike.any(1) & ~old.run.scan.dead).nonzero()[:, 0].tolist(),
        came=(~alike.any(0) & ~run.scan.dead).nonzero()[:, 0].tolist(),
        findings=findings,
        warnings=warnings,
        gates=[check_changes(gate, changes) for gate in gates],
    )


def _labelled(images: ImageSet) -> ImageSet:
    return images if images.targets.ndim == 2 and (images.targets >= 0).any() else labelled(images, "A comparison")


def _cases(old: Predictions, new: Predictions) -> tuple[Predictions, Tensor]:
    """The old run's cases, with those that only the new one has, and the new one's answers (n,) to them."""
    if not new.has_several:
        return old, new.predicted
    either = old.case_mask() | new.case_mask()
    return old.cases(either), new.cases(either).predicted


def _unseen(images: ImageSet, seen: list[np.ndarray]) -> ImageSet:
    """Those of `images` that none of `seen`, each (N,), marks."""
    rows = np.flatnonzero(~np.any(seen, 0))
    if not len(rows):
        raise InputError("All of these images were trained on, so they cannot pass a gate. Gate on other images.")
    return images.subset(rows)


def _as_taken_by(old: Run, new: Run, images: ImageSet) -> ImageSet:
    if different := sorted(set(old.classes) ^ set(new.classes)):
        raise InputError(f"The runs must have the same classes, but only one of them has {listing(different)}.")
    if old.task.has_one_answer != new.task.has_one_answer:
        raise InputError(f"The runs cannot be compared: one is {old.task.name}, and the other {new.task.name}.")
    if old.classes != new.classes and not new.task.has_one_answer:
        raise InputError("The runs must have their classes in the same order. Choose them in model.class_map.")
    samples = images.samples.renamed(new.classes, old.classes)
    return ImageSet(samples, old.preprocessing, images.settings, old.device)


def _side(word: str, run: Run, images: ImageSet, options: CompareOptions) -> _Side:
    is_audited = options.findings and run.model.has_maps
    request = AuditRequest(subject=options.subject, review=options.review, kept=False)
    return _Side(word, run, images, current_audit(run, images, request) if is_audited else None)


def _changes(
    labels: Tensor,
    before: Tensor,
    after: Tensor,
    classes: list[str],
    members: dict[str, Tensor],
    findings: list[FindingChange] | None,
    groups: Tensor | None,
) -> Changes:
    """From the images' `labels` and the two runs' answers, all (N,)."""
    was_right = before == labels
    is_right = after == labels
    per_class = slice_changes({name: labels == c for c, name in enumerate(classes)}, was_right, is_right, groups)
    per_slice = slice_changes(members, was_right, is_right, groups)
    worst_before, worst_after = worst_slices(per_class + per_slice)
    return Changes(
        accuracy=paired_change(was_right, is_right, groups),
        mended=int((is_right & ~was_right).sum()),
        broken=int((was_right & ~is_right).sum()),
        classes=per_class,
        slices=per_slice,
        worst_slice_before=worst_before,
        worst_slice_after=worst_after,
        new_findings=None if findings is None else sum(change.status == "came" for change in findings),
    )


def _found_slices(side: _Side) -> dict[str, Tensor]:
    """The members (N,) of each slice on which that run does badly."""
    found = slices(side.run, side.images, SlicesOptions(side.audit.cues if side.audit else None))
    members = {}
    for one, indices in zip(found.slices, found.members, strict=True):
        name = f"{slice_title(side.run, one)} ({side.word} run)"
        members[name] = torch.isin(torch.arange(len(side.images)), indices)
    return members


def _group_members(groups: list[str | None]) -> dict[str, Tensor]:
    names = sorted(set(filter(None, groups)))
    return {f"group {name}": torch.tensor([group == name for group in groups]) for name in names}


def _similarity(old: _Side, new: _Side) -> Tensor:
    """Which live attributes (J_old, J_new) are alike."""
    chosen = sample_indices(len(new.images), 1000 if new.run.manifest.has_small_images else 200, 0)
    as_old = old.images.subset(chosen)
    batches = new.images.subset(chosen).batches("Matching attributes")
    alike = similarity(old.run.model, new.run.model, ((as_old.pixels(indices), pixels) for indices, pixels in batches))
    return (alike >= LEAST_SIMILARITY) & ~old.run.scan.dead[:, None] & ~new.run.scan.dead


def _finding_changes(old: Audit | None, new: Audit | None) -> list[FindingChange] | None:
    if not old or not new or not (old.has_measured and new.has_measured):
        return None
    fresh = new.shortcuts
    changes = []
    for finding in old.shortcuts:
        match = next((other for other in fresh if finding.cue.is_same(other.cue)), None)
        fresh = [other for other in fresh if other is not match]
        changes.append(FindingChange(status="stayed" if match else "went", old=finding, new=match))
    return [FindingChange(status="came", old=None, new=finding) for finding in fresh] + changes
