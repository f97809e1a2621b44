"""`flint review`: deciding on findings, at the terminal or with the edits made on the page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import stored_audit
from flint_cli.features.naming import apply_edits
from flint_cli.features.report import remembered_report, standing_words
from flint_cli.output.base import Output
from flint_cli.output.summary import Rows, number
from flint_cli.run.privacy import stored_path
from flint_cli.run.remembered import remembered_review, update_page_state
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.verdict import Decision, Entry, Finding, decided, read_review, review_path, set_decisions

HEADINGS = ("N", "Finding", "Effect", "Shift", "Verdict", "Reason")


@dataclass(frozen=True, eq=False, repr=False)
class Review(Output):
    """The `findings` that a person may decide on, with the decisions that are in `file`."""

    run: Run
    findings: list[Finding]
    file: Path

    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "review": str(self.file), "findings": self.rows()}

    def rows(self) -> list[Json]:
        return [{"number": n} | one.described(self.run) for n, one in enumerate(self.findings, 1)]

    def table_rows(self) -> Rows:
        return [
            (str(n), one.title(self.run), number(one.effect), number(one.shift), standing_words(one), one.reason or "")
            for n, one in enumerate(self.findings, 1)
        ]

    def advice(self) -> list[str]:
        if not self.findings:
            return ["There is no finding to decide on."]
        lines = []
        if not all(finding.decision for finding in self.findings):
            lines.append("If a cue is fair evidence, --accept N. If it is a shortcut, --confirm N. Add a --reason.")
        if any(finding.decision for finding in self.findings):
            lines.append(f"The decisions are in {self.file}. Commit it, and give it to later checks with --review.")
            lines.append("To take a decision back, --withdraw N.")
        return lines

    def write(self, folder: Path) -> Json:
        return {}


def decide(
    run: Run,
    images: ImageSet | None,
    choices: Sequence[tuple[int, Decision | None]],
    reason: str,
    file: Path | None,
    edits: str | None,
) -> Review:
    """`choices` go by the numbers of findings, from 1, and None withdraws one. `edits` is the text from the page."""
    chosen = dict(choices)
    if twice := [n for n, decision in choices if chosen[n] != decision]:
        raise InputError(f"Finding {twice[0]} is given to more than one of --accept, --confirm and --withdraw.")
    if stored_audit(run, images) is None:
        if images is None:
            raise InputError(f"{run.path} has no audit to review. Make one with flint check --run {run.path}")
        if chosen:
            raise InputError("The run's audit is not of these images, so the numbers may differ. List them first.")
    path = review_path(run, file or remembered_review(run))
    report = remembered_report(run, images, download=False)
    findings = report.reviewable
    if unknown := [n for n in chosen if not 1 <= n <= len(findings)]:
        raise InputError(f"There is no finding {unknown[0]}. Run flint review with no decision to list them.")
    if chosen and report.audit and report.audit.coverage.is_outdated:
        raise InputError(f"The audit is from an earlier release. Make a new one with flint check --run {run.path}")
    before = decided(findings, read_review(path) if path.exists() else [])
    if idle := [n for n, decision in chosen.items() if not decision and not before[n - 1].decision]:
        raise InputError(f"{path} has no decision on finding {idle[0]} to withdraw.")
    entries = {n: Entry.on(findings[n - 1], decision, reason) for n, decision in chosen.items() if decision}
    if edits:
        apply_edits(run, _decoded(edits), "--edits", path)
    set_decisions(path, [(findings[n - 1].cue.identities(), entries.get(n)) for n in chosen])
    if (chosen or edits) and file and path.exists():
        update_page_state(run, review=stored_path(run, path))
    return Review(run, decided(findings, read_review(path) if path.exists() else []), path)


def _decoded(text: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(text + "==")
    except ValueError:
        raise InputError("--edits is incomplete. Copy the whole command from the page again.") from None
