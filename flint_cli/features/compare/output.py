"""A comparison: its figures, what a gate reads from them, and its JSON, CSV and Markdown."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flint_cli.gates import Gate, GateResult, Measure
from flint_cli.output.base import Output, named
from flint_cli.output.changes import CHANGE_HEADINGS, change_row, slice_rows, worst_row, write_changed
from flint_cli.output.summary import Rows, escape, markdown_summary, markdown_table, number
from flint_cli.run.repair import LEAST_IMAGES, Change, ChangedImage, SliceChange, SliceFigure
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json, write_json
from flint_cli.support.records import Record
from flint_cli.verdict import Finding

COUNTS = ("mended", "broken", "new_findings")
MEASURES = [
    Measure("accuracy_change", is_share=True, takes_subject=True),
    Measure("worst_slice_change"),
    *map(Measure, COUNTS),
]


class Changes(Record):
    """The worst slice is the worst of the `classes` and `slices`. `new_findings` is None if it was not measured.

    `doubt` says why the new run may have findings that its audit did not prove.
    """

    accuracy: Change
    mended: int
    broken: int
    classes: list[SliceChange]
    slices: list[SliceChange]
    worst_slice_before: SliceFigure | None
    worst_slice_after: SliceFigure | None
    new_findings: int | None
    doubt: str | None = None
    is_constant: bool = False

    @property
    def worst_slice_change(self) -> float | None:
        if self.worst_slice_before and self.worst_slice_after:
            return self.worst_slice_after.value - self.worst_slice_before.value
        return None


def check_known(gate: Gate, classes: list[str]) -> None:
    """Refuse a gate that no comparison could decide, before the work."""
    if gate.subject is not None and gate.subject not in classes:
        raise gate.unknown("class", gate.subject, classes)
    if gate.measure not in COUNTS and abs(gate.limit) > 1:
        raise InputError(f"--require {gate.text}: a change is never over 1. Did you mean {gate.limit:g}%?")


def check_changes(gate: Gate, changes: Changes) -> GateResult:
    images = changes.accuracy.before.images
    if changes.is_constant:
        return gate.unmet("the new classifier gives every image the same answer")
    if len(changes.classes) < 2:
        return gate.unmet("the images are all of one class")
    if gate.measure == "new_findings" and changes.new_findings is None:
        return gate.unmet("the runs were not both audited")
    if gate.measure == "new_findings" and changes.doubt and gate.is_upper_limit:
        return gate.result(changes.new_findings, changes.doubt, images).model_copy(update={"met": False})
    if gate.measure in COUNTS:
        return gate.result(getattr(changes, gate.measure), images=images)
    if gate.measure == "worst_slice_change":
        return _check_worst(gate, changes)
    by_class = {change.slice: change for change in changes.classes}
    change = changes.accuracy if gate.subject is None else by_class.get(gate.subject)
    if change is None:
        return gate.unmet("no image is of this class", 0)
    return gate.result(change.change, images=change.before.images, interval=change.interval)


def _check_worst(gate: Gate, changes: Changes) -> GateResult:
    before = changes.worst_slice_before
    after = changes.worst_slice_after
    if not before or not after:
        return gate.unmet(f"no class or slice has {LEAST_IMAGES} images")
    small = [one for one in changes.classes + changes.slices if one.too_small]
    deciding = [one.slice for one in small if _could_fail(gate, one, before, after)]
    # Two different slices have no paired interval.
    same = [one for one in changes.classes + changes.slices if one.slice == before.slice == after.slice]
    interval = same[0].interval if same else None
    note = f"now {after.slice}"
    if deciding:
        note += f"; could be the worst, but under {LEAST_IMAGES} images: {listing(deciding, 3)}"
    result = gate.result(changes.worst_slice_change, note, min(before.images, after.images), interval)
    return result.model_copy(update={"met": False, "needs": LEAST_IMAGES}) if deciding else result


def _could_fail(gate: Gate, small: SliceChange, before: SliceFigure, after: SliceFigure) -> bool:
    """Whether the gate fails if the `small` slice, after or before, is as bad as its interval allows."""
    if_after = small.after.interval[0] < after.value and not gate.holds(small.after.interval[0] - before.value)
    if_before = small.before.interval[0] < before.value and not gate.holds(after.value - small.before.interval[0])
    return if_after or if_before


class FindingChange(Record):
    """A shortcut of the `old` run, the `new` one, or both."""

    status: Literal["went", "came", "stayed"]
    old: Finding | None
    new: Finding | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Output):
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

    def to_dict(self) -> Json:
        changes = self.changes
        return {
            "old": str(self.old.path),
            "new": str(self.new.path),
            "images": changes.accuracy.before.images,
            "accuracy_change": changes.accuracy.change,
            "worst_slice_change": changes.worst_slice_change,
            **changes.to_dict(),
            "attributes": {
                "went": [named(self.old, attribute) for attribute in self.went],
                "came": [named(self.new, attribute) for attribute in self.came],
            },
            "findings": None if self.findings is None else [self._described(change) for change in self.findings],
            "warnings": self.warnings,
            "gates": [gate.to_dict() for gate in self.gates],
        }

    def rows(self) -> list[Json]:
        """The images that were mended or broken."""
        return [image.to_dict() for image in self.changed]

    def change_rows(self) -> Rows:
        changes = self.changes
        worst = [changes.worst_slice_before, changes.worst_slice_after]
        moved = slice_rows(changes.classes + changes.slices, worst)
        return [change_row("Accuracy", changes.accuracy), worst_row(*worst), *moved]

    def lines(self) -> list[str]:
        lines = [f"Images mended: {self.changes.mended:,}. Broken: {self.changes.broken:,}."]
        for word, run, attributes in (("went", self.old, self.went), ("came", self.new, self.came)):
            lines.append(f"Attributes that {word}: {listing(map(run.label, attributes)) or 'none'}.")
        if self.findings is None:
            return [*lines, "Shortcuts were not compared."]
        lines += [self._sentence(change) for change in self.findings] or ["Neither audit proved a shortcut."]
        return lines + ([f"The new run may have more: {self.changes.doubt}"] if self.changes.doubt else [])

    def markdown(self) -> str:
        body = [f"Against: {escape(str(self.old.path))}", markdown_table(CHANGE_HEADINGS, self.change_rows())]
        body += map(escape, self.lines())
        return markdown_summary("flint compare", self.new.path, self.gates, self.warnings, body)

    def runs(self) -> list[Run]:
        return [self.new, self.old]

    def fingerprint(self) -> str:
        return self.data

    def write(self, folder: Path) -> Json:
        files = {"csv": write_changed(folder, self.changed)}
        write_json(folder / "compare.json", self.to_dict() | files)
        return files

    def _described(self, change: FindingChange) -> Json:
        old, new = change.old and change.old.described(self.old), change.new and change.new.described(self.new)
        return {"status": change.status, "old": old, "new": new}

    def _sentence(self, change: FindingChange) -> str:
        run, finding = (self.new, change.new) if change.new else (self.old, change.old)
        assert finding
        effects = " then ".join(number(one.effect) for one in (change.old, change.new) if one)
        return f"A shortcut {change.status}: {finding.title(run)} (effect {effects})."
