"""A check as lines for the terminal, JSON, Markdown, and its files."""

from dataclasses import asdict
from pathlib import Path

from flint_cli.features.audit import AuditOutput, Finding, described, explanation, proof, subject_sentence, thing
from flint_cli.features.check.steps import Check
from flint_cli.features.evaluate import failing_classes, recalls_of
from flint_cli.features.report import ReportOutput, left_out, verdict
from flint_cli.features.slices import SlicesOutput
from flint_cli.output.base import DictOutput
from flint_cli.output.plain_words import attribute_words, quoted
from flint_cli.output.summary import escape, markdown_summary
from flint_cli.run.run import Run
from flint_cli.support.files import Json, write_json
from flint_cli.support.shell import command_line

TOLD = 3


class CheckOutput(Check, DictOutput):
    def to_dict(self) -> Json:
        report = self.report
        found = verdict(report)
        outcome = found.outcome
        return {
            "run": str(report.run.path),
            "status": outcome.status,
            "verdict": f"{outcome.headline}.",
            "advice": outcome.advice,
            "next": command_line(outcome.command) if outcome.command else None,
            "facts": [asdict(fact) for fact in found.facts],
            "images": report.measures.images,
            "accuracy": report.measures.accuracy,
            "balanced_accuracy": report.measures.balanced_accuracy,
            "auc": report.measures.auc,
            "map": report.measures.map,
            "task": report.run.task.name,
            "failing_classes": [row.to_dict() for row in failing_classes(recalls_of(report.measures))],
            "fidelity": report.measures.fidelity,
            "findings": self.rows(),
            "subject": report.audit.subject.to_dict() if report.audit and report.audit.subject else None,
            "doubts": [doubt.to_dict() for doubt in report.audit.doubts] if report.audit else [],
            "slices": SlicesOutput.of(report.slices).rows() if report.slices else [],
            "small_slices": SlicesOutput.of(report.slices).small_rows() if report.slices else [],
            "mistakes": len(report.slices.mistakes) if report.slices and report.slices.labelled else None,
            **self._data_keys(),
            "unnamed": self.unnamed,
            "left_out": left_out(report),
            "warnings": found.warnings,
            "gates": [gate.to_dict() for gate in report.gates],
        }

    def _data_keys(self) -> Json:
        data = self.report.data
        keys = {key: data[key] for key in ("giveaways", "duplicates", "shared_groups")} if data else {}
        if data:
            without = data.accuracy_without and data.accuracy_without.value
            keys["leaked_images"] = data.leaked
            keys["accuracy_without_leaks"] = without if data.leaked else self.report.measures.accuracy
        if drift := self.report.drift:
            keys |= {key: drift[key] for key in ("drifted", "changes", "answers")} | {
                "field_accuracy": drift["accuracy"]
            }
        return keys

    def rows(self) -> list[Json]:
        """The audit's findings, shortcuts first."""
        findings = self.report.audit.findings if self.report.audit else []
        return [described(self.report.run, finding) for finding in findings]

    def paragraphs(self) -> list[str]:
        """The page's first screen, but for the command."""
        report = self.report
        found = verdict(report)
        outcome = found.outcome
        shortcuts = report.audit.shortcuts if report.audit else []
        lines = [f"{outcome.label}. {outcome.headline}."]
        lines += [self._told(finding) for finding in shortcuts[:TOLD]]
        if report.audit:
            accepted = report.audit.accepted[:TOLD]
            lines += [f"Accepted ({finding.reason}). {self._told(finding)}" for finding in accepted]
            lines += filter(None, [subject_sentence(report.audit)])
        lines += [f"{fact.question} {fact.answer}. {fact.detail}" for fact in found.facts]
        if omissions := left_out(report):
            lines.append(f"Left out: {' '.join(omissions)}")
        if self.unnamed:
            lines.append(f"No names were suggested: {self.unnamed}.")
        return [*lines, outcome.advice]

    def markdown(self) -> str:
        report = self.report
        body = [escape(paragraph) for paragraph in self.paragraphs()]
        if self["next"]:
            body.append("\n".join(f"    {line}" for line in self["next"].splitlines()))
        return markdown_summary("flint check", report.run.path, report.gates, self["warnings"], body)

    def runs(self) -> list[Run]:
        return [self.report.run]

    def fingerprint(self) -> str | None:
        return ReportOutput.of(self.report).fingerprint()

    def write(self, folder: Path) -> Json:
        report = self.report
        if report.audit:
            AuditOutput.of(report.audit).write(folder / "audit")
        if report.slices:
            SlicesOutput.of(report.slices).write(folder / "slices")
        if report.data and report.data.found.duplicates:
            report.data.write_tables(folder / "data")
        if report.drift:
            report.drift.write_tables(folder / "drift")
        files = ReportOutput.of(report).write(folder)
        write_json(folder / "check.json", self.to_dict() | files)
        return files

    def _told(self, finding: Finding) -> str:
        run = self.report.run
        cue = thing(run, finding)
        if finding.attributes and not finding.parts:
            cue += f", attribute {attribute_words(run, finding.attributes)}"
        return f"For {quoted(finding.class_name)}, {cue}. {proof(finding)} {explanation(run, finding)}".strip()
