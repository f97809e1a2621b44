"""A check as lines for the terminal, JSON, Markdown, and its files."""

from dataclasses import asdict, dataclass
from pathlib import Path

from flint_cli.features.report import ReportOutput
from flint_cli.gates import GateResult
from flint_cli.output.base import DictOutput
from flint_cli.output.plain_words import attribute_words, quoted
from flint_cli.output.summary import escape, markdown_summary
from flint_cli.run.run import Run
from flint_cli.support.files import Json, write_json
from flint_cli.support.text import command_line
from flint_cli.verdict import Finding

MOST_SAID = 3


@dataclass(frozen=True, eq=False, repr=False)
class Check(DictOutput):
    """`unnamed` says why no names were suggested, if none were."""

    report: ReportOutput
    unnamed: str | None

    @property
    def gates(self) -> list[GateResult]:
        return self.report.gates

    def to_dict(self) -> Json:
        report = self.report
        found = report.verdict
        outcome = found.outcome
        return {
            "run": str(report.run.path),
            "status": outcome.status,
            "verdict": outcome.sentences,
            "advice": f"{outcome.cost} {outcome.advice}".strip(),
            "next": command_line(outcome.command) if outcome.command else None,
            "facts": [asdict(fact) for fact in found.facts],
            "task": report.run.task.name,
            "findings": self.rows(),
            "undecided": [one.described(report.run) for one in found.findings if one.standing == "undecided"],
            "doubts": [doubt.to_dict() for doubt in found.doubts],
            **{key: value for result in report.results.values() for key, value in result.keys.items()},
            "unnamed": self.unnamed,
            "left_out": found.left_out,
            "warnings": found.warnings,
            "gates": [gate.to_dict() for gate in report.gates],
        }

    def rows(self) -> list[Json]:
        """What was proven, shortcuts first."""
        findings = self.report.verdict.findings
        return [one.described(self.report.run) for one in findings if one.proven or one.is_shortcut]

    def paragraphs(self) -> list[str]:
        """The page's first screen, but for the command."""
        report = self.report
        found = report.verdict
        outcome = found.outcome
        lines = [f"{outcome.label}. {outcome.sentences}"]
        said = [one for one in found.findings if one.is_shortcut or one is outcome.finding]
        lines += [self._said(one) for one in said[:MOST_SAID]]
        if said[MOST_SAID:]:
            lines.append(f"flint review lists these and {len(said) - MOST_SAID:,} more.")
        if outcome.cost:
            lines.append(outcome.cost)
        if report.audit and report.audit.subject_sentence:
            lines.append(report.audit.subject_sentence)
        lines += [f"{fact.question} {fact.answer}. {fact.detail}" for fact in found.facts]
        if found.left_out:
            lines.append(f"Left out: {' '.join(found.left_out)}")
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
        return self.report.fingerprint()

    def write(self, folder: Path) -> Json:
        for result in self.report.results.values():
            if result.write:
                result.write(folder)
        files = self.report.write(folder)
        write_json(folder / "check.json", self.to_dict() | files)
        return files

    def _said(self, finding: Finding) -> str:
        run = self.report.run
        cue = finding.cue.words(run)
        explanation = finding.cue.explanation(run)
        if finding.attributes and not explanation:
            explanation = f"In the report, see {attribute_words(run, finding.attributes)}."
        return f"For {quoted(finding.class_name)}, the cue is {cue}. {finding.proof()} {explanation}".strip()
