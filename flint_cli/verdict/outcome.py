"""The verdict on all results, and its sentences. The page, the terminal and Markdown all show these."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from flint_cli.experiment.judge import BACKGROUND
from flint_cli.gates import GateResult
from flint_cli.output.cards import Tone
from flint_cli.output.commands import repair_command, run_command
from flint_cli.output.plain_words import counted, quoted
from flint_cli.run.format import REPAIRED_WEIGHTS
from flint_cli.run.repair import RepairRecord
from flint_cli.run.run import Run
from flint_cli.verdict.finding import Doubt, Finding, worst_first
from flint_cli.verdict.registry import Alert, Fact, Result

Status = Literal["shortcut", "clear", "weak", "inconclusive", "not_checked", "repaired", "not_repaired"]
# A poor classifier has no clear gap and no steady answers, so its weakness explains doubts of these causes.
OF_WEAKNESS = ("weak", "no_gap", "undecided", "question", "slice")
RETRAIN = "Train it on images in which the cue does not go with the class, as flint cannot repair this kind of model."


@dataclass(frozen=True)
class Outcome:
    """`headline` is one sentence, about the `finding` if it has one, and `others` has any more that must be said.

    `cost` is what a shortcut will do in the field, and `command` is what to run next.
    """

    status: Status
    tone: Tone
    label: str
    headline: str
    advice: str
    command: list[str] | None = None
    finding: Finding | None = None
    cost: str = ""
    others: tuple[str, ...] = ()

    @property
    def sentences(self) -> str:
        return " ".join(f"{sentence}." for sentence in (self.headline, *self.others))


@dataclass(frozen=True)
class Verdict:
    """The `outcome`, and what all the results hold."""

    outcome: Outcome
    findings: list[Finding]
    doubts: list[Doubt]
    gates: list[GateResult]
    facts: list[Fact]
    warnings: list[str]
    left_out: list[str]


def status_of(findings: list[Finding], doubts: list[Doubt]) -> Status:
    """`clear` needs every analysis to agree."""
    causes = {doubt.cause for doubt in doubts}
    if any(finding.is_shortcut for finding in findings):
        return "shortcut"
    if "not_checked" in causes:
        return "not_checked"
    if "weak" in causes and causes.issubset(OF_WEAKNESS):
        return "weak"
    return "inconclusive" if doubts else "clear"


def verdict(
    run: Run, results: Iterable[Result], review: Path | None = None, repair: RepairRecord | None = None
) -> Verdict:
    """`review` is the file of decisions that was applied, and `repair` is set if the run came from one."""
    results = list(results)
    findings = worst_first([one for result in results for one in result.findings])
    doubts = [one for result in results for one in result.doubts]
    gates = [one for result in results for one in result.gates]
    facts = [one for result in results for one in result.facts]
    outcome = _outcome(run, findings, doubts, review)
    if repair:
        outcome = _after_repair(run, repair, outcome)
    outcome = _with_alerts(outcome, [one for result in results for one in result.alerts], gates, facts)
    left_out = [line for result in results for line in result.left_out]
    warnings = list(dict.fromkeys([line for result in results for line in result.warnings] + left_out))
    return Verdict(outcome, findings, doubts, gates, facts, warnings, left_out)


def _outcome(run: Run, findings: list[Finding], doubts: list[Doubt], review: Path | None) -> Outcome:
    status = status_of(findings, doubts)
    accepted = [one for one in findings if one.standing == "accepted"]
    if status == "clear":
        return _clear(run, accepted, review)
    if status == "shortcut":
        outcome = _shortcut(run, [finding for finding in findings if finding.is_shortcut], review)
    else:
        others = [doubt for doubt in doubts if doubt.cause != "weak"]
        doubt = others[0] if status == "inconclusive" else next(doubt for doubt in doubts if doubt.cause == status)
        outcome = _doubtful(run, status, doubt, findings)
    if not accepted:
        return outcome
    label = f"{outcome.label}; {_accepted_label(accepted)}"
    return replace(outcome, label=label, others=(*outcome.others, _accepted_sentence(run, accepted)))


def _doubtful(run: Run, status: Status, doubt: Doubt, findings: list[Finding]) -> Outcome:
    other = any(one.proven and one.standing == "accepted" for one in findings)
    label, lead = {
        "not_checked": ("Not checked", "flint could not look for shortcuts, because"),
        "weak": ("Low accuracy", f"No {'other ' * other}shortcut was proven, but"),
        "inconclusive": ("Inconclusive", f"{'Another' if other else 'A'} shortcut cannot be ruled out, because"),
    }[status]
    command = run_command("check", run, *doubt.flags) if doubt.flags else None
    undecided = (one for one in findings if one.is_reviewable and not one.decision)
    finding = next((one for one in undecided if one.cue.words(run) in doubt.problem), None)
    return Outcome(status, "doubt", label, f"{lead} {doubt.problem}", doubt.step, command, finding)


def _shortcut(run: Run, shortcuts: list[Finding], review: Path | None) -> Outcome:
    first = shortcuts[0]
    label = "Shortcut" if len(shortcuts) == 1 else f"{len(shortcuts)} shortcuts"
    label += " confirmed" if all(one.decision for one in shortcuts) else " found"
    verb = "relies" if first.proven else "may rely"
    headline = f"The classifier {verb} on {first.cue.words(run)} to answer {quoted(first.class_name)}"
    others = (f"You confirmed that this is a shortcut ({quoted(first.reason or '')})",) if first.decision else ()
    cost = first.forecast() or "Expect mistakes wherever the cue is missing, or comes with another class."
    advice = "Repair the classifier with the command below." if run.is_repairable else RETRAIN
    if first.kind != "mark" and not first.decision:
        advice = f"If the cue is fair evidence, accept it with flint review. Otherwise, {_continued(advice)}"
    command = repair_command(run, review=review) if run.is_repairable else None
    return Outcome("shortcut", "bad", label, headline, advice, command, first, cost, others)


def _clear(run: Run, accepted: list[Finding], review: Path | None) -> Outcome:
    advice = "To be told if a retrained model learns a shortcut, give flint check this requirement:"
    gate = ["--require", f"effect<={BACKGROUND.clear_effect}"]
    command = run_command("check", run, *(["--review", review] if review else []), *gate)
    limit = ("A cue that these images lack cannot be tested",)
    if accepted:
        headline = f"{_accepted_sentence(run, accepted)}, and flint found no other shortcut"
        return Outcome("clear", "good", _accepted_label(accepted), headline, advice, command, accepted[0], "", limit)
    headline = f"No cue that flint tested turns {BACKGROUND.clear_effect:.0%} of the answers, with 95% confidence"
    return Outcome("clear", "good", "No shortcut found", headline, advice, command, others=limit)


def _accepted_label(accepted: list[Finding]) -> str:
    noun = "shortcut" if all(one.proven for one in accepted) else "cue"
    return f"{counted(len(accepted), noun)}, accepted"


def _accepted_sentence(run: Run, accepted: list[Finding]) -> str:
    first = accepted[0]
    more = f" and {len(accepted) - 1} more" if len(accepted) > 1 else ""
    return f"You accepted {first.cue.words(run)}{more} as fair evidence ({quoted(first.reason or '')})"


def _after_repair(run: Run, repair: RepairRecord, now: Outcome) -> Outcome:
    if not repair.helped:
        advice = "Keep the original weights. The report has the figures before and after."
        return Outcome("not_repaired", "bad", "Not repaired", repair.verdict.removesuffix("."), advice)
    said = (repair.verdict.removesuffix("."), *now.others)
    if repair.outcome == "data_must_change" and now.status != "shortcut":
        headline = "The repair removed what flint can edit, but the class is still given away"
        return Outcome("inconclusive", "bad", "The data must change", headline, repair.verdict)
    if now.status != "clear":
        return replace(now, label=f"Repaired; {_continued(now.label)}", others=said)
    advice = f"The new weights are {run.path / REPAIRED_WEIGHTS}. {now.advice}"
    label = "Repaired" if repair.outcome == "verified" else "Repaired; unverified in the field"
    if now.finding:
        return replace(now, status="repaired", label=f"{label}; {now.label}", advice=advice, others=said)
    return Outcome(
        "repaired", "good", label, "No shortcut is left that flint can find", advice, now.command, others=said
    )


def _with_alerts(outcome: Outcome, alerts: list[Alert], gates: list[GateResult], facts: list[Fact]) -> Outcome:
    """Bad news goes before good news, so that no headline reassures while something under it warns."""
    sentences = [alert.sentence for alert in alerts]
    labels = [alert.label for alert in alerts]
    if failed := [gate.require for gate in gates if not gate.met]:
        labels.append(f"{counted(len(failed), 'requirement')} not met")
    if outcome.tone != "good":
        label = "; ".join([outcome.label, *map(_continued, labels)])
        tone: Tone = "bad" if labels else outcome.tone
        return replace(outcome, tone=tone, label=label, others=(*sentences, *outcome.others))
    sentences += [f"The requirement {text} is not met" for text in failed[:3]]
    sentences = sentences or [fact.detail.removesuffix(".") for fact in facts if fact.tone == "bad"]
    if not sentences:
        return outcome
    label = "; ".join(map(_continued, [*(labels or ["a warning"]), outcome.label]))
    return replace(
        outcome,
        tone="bad",
        label=label[0].upper() + label[1:],
        headline=sentences[0],
        others=(*sentences[1:], outcome.headline, *outcome.others),
        advice=f"Mend that first: the report has the details. {outcome.advice}",
        finding=None,
    )


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
