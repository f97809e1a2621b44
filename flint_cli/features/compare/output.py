"""A comparison as JSON, CSV and Markdown."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flint_cli.features.compare.changes import Changes
from flint_cli.gates import GateResult
from flint_cli.output.base import Output, named
from flint_cli.output.changes import CHANGE_HEADINGS, change_row, slice_rows, worst_row, write_changed
from flint_cli.output.summary import Rows, escape, markdown_summary, markdown_table, number
from flint_cli.run.repair import ChangedImage
from flint_cli.run.run import Run
from flint_cli.support.errors import listing
from flint_cli.support.files import Json, write_json
from flint_cli.support.records import Record
from flint_cli.verdict import Finding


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
