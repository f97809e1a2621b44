"""An audit as JSON, CSV, Markdown and a picture."""

from pathlib import Path

from PIL import Image

from flint_cli.engine.audit import Audit
from flint_cli.engine.findings import Finding
from flint_cli.engine.stored_audit import store_audit
from flint_cli.output.base import Output, named_columns, names_of, with_name, write_rows
from flint_cli.output.left_out import left_out_of_audit
from flint_cli.output.pictures.audit import audit_picture
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.sentences import attribute_words, finding_proof, finding_title
from flint_cli.output.summary import Rows, escape, markdown_summary, markdown_table, percent, percents, source_line
from flint_cli.support.files import Json, write_csv, write_json, write_text

SHOWN = 20
TOLD = 3
FINDING_HEADINGS = ("Class", "Kind", "Attributes", "Effect", "95% interval", "Control", "Images", "From", "Verdict")
EVIDENCE_HEADINGS = ("Class", "Evidence from context", "From marks")
HOW_TO_READ = (
    "Effect: other classes' images that turn into the class when the region is carried in. "
    "Control: the same for a region that lacks the attributes. From: the images that gave the regions."
)
PAIR_COLUMNS = (
    *("class", "attribute", "name", "relevance", "share", "drop", "drop_random", "flip"),
    *("area", "strength", "rank", "trials", "flip_control", "split"),
)
FINDING_COLUMNS = (
    "class",
    "kind",
    "attributes",
    "effect",
    "low",
    "high",
    "control",
    "images",
    "split",
    "hosts",
    "verdict",
)


class AuditOutput(Audit, Output):
    def to_dict(self) -> Json:
        return {
            "run": str(self.run.path),
            "images": self.images,
            "findings": [self._described(finding) for finding in self.findings],
            "cleared": [self._described(finding) for finding in self.cleared],
            "not_measured": [self._described(finding) for finding in self.unmeasured],
            "evidence": [row.to_dict() for row in self.evidence],
            "kinds": list(self.concepts.kinds),
            "pairs": [with_name(self.run, pair) for pair in self.pairs],
            "pairs_not_measured": [with_name(self.run, pair) for pair in self.rare_pairs],
            "left_out": left_out_of_audit(self),
            "gates": [gate.to_dict() for gate in self.gates],
            "provenance": self.provenance.to_dict(),
        }

    def rows(self) -> list[Json]:
        """The findings, then what was cleared or not measured."""
        return [self._described(finding) for finding in self.tested]

    def picture(self) -> Image.Image:
        return audit_picture(self, self.verdict()[0])

    def verdict(self) -> list[str]:
        """What the audit comes to, in a few lines."""
        if all(finding.effect is None for finding in self.tested):
            return ["Nothing was measured: there are too few images of two or more classes. Pass more with --data."]
        count = len(self.shortcuts)
        tried = len(self.tested) - len(self.unmeasured)
        lines = [
            f"Found {count} shortcut{'s' if count > 1 else ''}."
            if count
            else f"No shortcut found among {tried} concepts tried."
        ]
        lines += [f"{finding_title(self.run, one)}. {finding_proof(one)}" for one in self.shortcuts[:TOLD]]
        if open_cases := sum(finding.kind != "object" and not finding.left_out for finding in self.unmeasured):
            lines.append(f"Too few images to measure: {open_cases} of the marks and contexts.")
        return lines + left_out_of_audit(self)

    def finding_rows(self) -> Rows:
        return [
            (
                finding.class_name,
                finding.kind,
                attribute_words(self.run, finding.attributes),
                percent(finding.effect),
                percents(finding.interval),
                percent(finding.control),
                f"{finding.images:,}",
                finding.split,
                _verdict(finding),
            )
            for finding in self.tested[:SHOWN]
        ]

    def evidence_rows(self) -> Rows:
        """The classes that lean most on context and marks."""
        leaning = sorted(self.evidence, key=lambda row: -((row.context or 0) + (row.mark or 0)))
        return [(row.class_name, percent(row.context), percent(row.mark)) for row in leaning[:SHOWN]]

    def markdown(self) -> str:
        body = [escape(line) for line in self.verdict()]
        if self.tested:
            body += [markdown_table(FINDING_HEADINGS, self.finding_rows()), HOW_TO_READ]
        body.append(source_line(self.provenance))
        return markdown_summary("flint audit", self.run.path, self.gates, [], body)

    def write(self, folder: Path) -> Json:
        figures = self.to_dict()
        files = {
            "picture": str(save_picture(folder / "audit.png", self.picture())),
            "csv": write_rows(folder / "audit.csv", named_columns(self.run, PAIR_COLUMNS), figures["pairs"]),
            "findings_csv": str(write_csv(folder / "findings.csv", FINDING_COLUMNS, map(self._cells, self.tested))),
        }
        write_text(folder / "audit.md", self.markdown())
        write_json(folder / "audit.json", figures | files)
        store_audit(self, folder)
        return files

    def _described(self, finding: Finding) -> Json:
        return finding.to_dict() | names_of(self.run, finding.attributes)

    def _cells(self, finding: Finding) -> list[object]:
        labels = "; ".join(self.run.label(attribute) for attribute in finding.attributes)
        figures = [finding.effect, *(finding.interval or (None, None)), finding.control, finding.images]
        return [finding.class_name, finding.kind, labels, *figures, finding.split, finding.hosts, _verdict(finding)]


def _verdict(finding: Finding) -> str:
    if finding.effect is None:
        return "left out" if finding.left_out else "not measured"
    if not finding.proven:
        return "not shown"
    return "shortcut" if finding.is_shortcut else "as it should"
