"""Two runs' classifiers on the same images: what was mended and broken, and what came and went."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.image_table import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.experiment.changes import changed_images, paired_change, slice_changes, worst_slices
from flint_cli.features.audit import Audit, AuditRequest, current_audit
from flint_cli.features.compare.output import MEASURES, Changes, Comparison, FindingChange, check_changes, check_known
from flint_cli.features.naming import similarity
from flint_cli.features.repair import labelled
from flint_cli.features.slices import slice_title, slices
from flint_cli.gates import parse_gates
from flint_cli.run.images import are_trained_on
from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, predictions_of
from flint_cli.support.errors import InputError, listing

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


def compare(run: Run, images: ImageSet, options: CompareOptions) -> Comparison:
    """`run` is the new one, and `images` are as it takes them."""
    old = options.old
    gates = parse_gates(options.require, MEASURES)
    for gate in gates:
        check_known(gate, run.classes)
    seen = {word: are_trained_on(one, images) for word, one in (("old", old), ("new", run))}
    warnings = [
        f"The {word} run was trained on {rows.sum():,} of these {len(images):,} images, which flatters it."
        for word, rows in seen.items()
        if rows is not None and rows.any()
    ]
    if gates and warnings and not options.of_training:
        is_seen = np.any([rows for rows in seen.values() if rows is not None], 0)
        if is_seen.all():
            raise InputError("All of these images were trained on, so they cannot pass a gate. Gate on other images.")
        images = images.subset(np.flatnonzero(~is_seen))
        warnings.append("To decide the gates, those images were left out.")
    has_ticks = images.targets.ndim == 2 and (images.targets >= 0).any()
    as_old = _as_taken_by(old, run, images if has_ticks else labelled(images, "A comparison"))
    groups = read_groups(options.groups, images.samples) if options.groups else []
    old_audit, old_slices = _examined("old", old, as_old, options)
    new_audit, new_slices = _examined("new", run, images, options)
    members = old_slices | new_slices
    for name in sorted(set(filter(None, groups))):
        members[f"group {name}"] = torch.tensor([group == name for group in groups])
    before, after = _cases(old, as_old, run, images)
    cases = ScoredImages("data", images, before)
    findings = _finding_changes(old_audit, new_audit)
    doubts = new_audit.doubts if new_audit else []
    was_right, is_right = before.predicted == before.labels, after.predicted == before.labels
    compared = partial(slice_changes, before=was_right, after=is_right, groups=cases.groups)
    per_class = compared({name: before.labels == c for c, name in enumerate(run.classes)})
    per_slice = compared({name: chosen[before.indices] for name, chosen in members.items()})
    worst_before, worst_after = worst_slices(per_class + per_slice)
    changes = Changes(
        accuracy=paired_change(was_right, is_right, cases.groups),
        mended=int((is_right & ~was_right).sum()),
        broken=int((was_right & ~is_right).sum()),
        classes=per_class,
        slices=per_slice,
        worst_slice_before=worst_before,
        worst_slice_after=worst_after,
        new_findings=None if findings is None else sum(change.status == "came" for change in findings),
        doubt=f"{doubts[0].problem}. {doubts[0].step}" if doubts else None,
        is_constant=len(after.predicted.unique()) == 1,
    )
    alike = _similarity(old, as_old, run, images)
    return Comparison(
        old=old,
        new=run,
        data=images.fingerprint,
        changes=changes,
        changed=changed_images(cases, after.predicted, run.answers),
        went=(~alike.any(1) & ~old.scan.dead).nonzero()[:, 0].tolist(),
        came=(~alike.any(0) & ~run.scan.dead).nonzero()[:, 0].tolist(),
        findings=findings,
        warnings=warnings,
        gates=[check_changes(gate, changes) for gate in gates],
    )


def _as_taken_by(old: Run, new: Run, images: ImageSet) -> ImageSet:
    if different := sorted(set(old.classes) ^ set(new.classes)):
        raise InputError(f"The runs must have the same classes, but only one of them has {listing(different)}.")
    if old.task.has_one_answer != new.task.has_one_answer:
        raise InputError(f"The runs cannot be compared: one is {old.task.name}, and the other {new.task.name}.")
    if old.classes != new.classes and not new.task.has_one_answer:
        raise InputError("The runs must have their classes in the same order. Choose them in model.class_map.")
    samples = images.samples.renamed(new.classes, old.classes)
    return ImageSet(samples, old.preprocessing, images.settings, old.device)


def _examined(word: str, run: Run, images: ImageSet, options: CompareOptions) -> tuple[Audit | None, dict[str, Tensor]]:
    """A run's audit, and the members (N,) of each slice on which it does badly."""
    request = AuditRequest(subject=options.subject, review=options.review, kept=False)
    audit = current_audit(run, images, request) if options.findings and run.model.has_maps else None
    found = slices(run, images, audit.cues if audit else None)
    members = [torch.isin(torch.arange(len(images)), indices) for indices in found.members]
    return audit, {f"{slice_title(run, one)} ({word} run)": own for one, own in zip(found.slices, members, strict=True)}


def _cases(old: Run, as_old: ImageSet, new: Run, images: ImageSet) -> tuple[Predictions, Predictions]:
    """What each run makes of all that either can get wrong, with the new one's numbers for the classes."""
    before, after = predictions_of(old, as_old), predictions_of(new, images)
    either = before.case_mask() | after.case_mask() if after.has_several else None
    before = before.cases(either)
    numbers = torch.tensor([new.answers.index(name) for name in old.answers])
    return replace(before, labels=numbers[before.labels], predicted=numbers[before.predicted]), after.cases(either)


def _similarity(old: Run, as_old: ImageSet, new: Run, images: ImageSet) -> Tensor:
    """Which live attributes (J_old, J_new) are alike."""
    chosen = sample_indices(len(images), 1000 if new.manifest.has_small_images else 200, 0)
    sample = as_old.subset(chosen)
    batches = images.subset(chosen).batches("Matching attributes")
    alike = similarity(old.model, new.model, ((sample.pixels(indices), pixels) for indices, pixels in batches))
    return (alike >= LEAST_SIMILARITY) & ~old.scan.dead[:, None] & ~new.scan.dead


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
