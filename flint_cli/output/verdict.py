"""What a report comes to, in sentences for a newcomer. The page, the terminal and Markdown all show these."""

from dataclasses import dataclass, replace
from typing import Literal

from flint_cli.engine.audit import Audit
from flint_cli.engine.diagnosis import LOW_FIDELITY
from flint_cli.engine.findings import Finding
from flint_cli.engine.recall import POOR_RECALL, failing_classes, recalls_of
from flint_cli.engine.report import Report
from flint_cli.output.commands import repair_command, run_command
from flint_cli.output.facts import Fact, Tone, facts
from flint_cli.output.left_out import left_out
from flint_cli.output.plain_words import counted, quoted, rounded, thing
from flint_cli.output.recall import failing_label, failing_sentence
from flint_cli.run.repair import REPAIRED_WEIGHTS, RepairRecord

Status = Literal["shortcut", "clear", "weak", "inconclusive", "not_checked", "repaired", "not_repaired"]
# Surroundings often say something true about a class. Under this lead over the control, they are only a doubt,
# unless they cost a slice as much in accuracy.
STRONG_CONTEXT = 0.2
SHORTCUT = "a cue that works on these images but is not the subject"


@dataclass(frozen=True)
class Outcome:
    """`command` is what to run next, if anything."""

    status: Status
    tone: Tone
    label: str
    headline: str
    advice: str
    command: list[str] | None = None


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    facts: list[Fact]
    warnings: list[str]


def verdict(report: Report) -> Verdict:
    outcome = _of_audit(report)
    if report.repair:
        outcome = _after_repair(report, report.repair, outcome)
    if failing := failing_classes(recalls_of(report.measures)):
        label = f"{failing_label(failing)}. {outcome.label}"
        outcome = replace(outcome, tone="bad", label=label, headline=f"{failing_sentence(failing)} {outcome.headline}")
    if failed := sum(not gate.met for gate in report.gates):
        outcome = replace(outcome, tone="bad", label=f"{outcome.label}; {counted(failed, 'requirement')} not met")
    warnings = [*report.run.measures.classifier_warnings, *report.measures.warnings, *left_out(report)]
    return Verdict(outcome, facts(report), list(dict.fromkeys(warnings)))


def _is_grave(report: Report, finding: Finding) -> bool:
    if finding.kind == "mark" or finding.lead >= STRONG_CONTEXT:
        return True
    context = set(report.audit.concepts.of_kind("context")) if report.audit else set()
    return any(
        found.class_name == finding.class_name
        and context.issuperset(found.attributes)
        and found.rest_accuracy - found.accuracy >= STRONG_CONTEXT
        for found in (report.slices.slices if report.slices else [])
    )


def _of_audit(report: Report) -> Outcome:
    audit = report.audit
    if audit is None or audit.unmeasured == audit.tested:
        return _not_checked(report)
    if audit.shortcuts:
        return _shortcut(report, audit.shortcuts)
    return _inconclusive(report, audit) or _weak(report) or _clear(report, audit)


def _not_checked(report: Report) -> Outcome:
    run = report.run
    command = run_command("report", run, "--data", "IMAGES")
    if report.audit:
        advice = "There are too few images to try anything on the classifier. Give it more, of two or more classes."
    elif report.evaluation:
        advice = "An audit needs to know where attributes fire, and this run's do not say. Fit one that does."
        command = ["flint", "check", "--model", str(run.path), "--data", run.manifest.data.source or "IMAGES"]
    else:
        advice = "The images were not at hand, so this report has no audit and no mistakes. Say where they are."
    return Outcome("not_checked", "doubt", "Not checked", "flint could not look for shortcuts", advice, command)


def _shortcut(report: Report, shortcuts: list[Finding]) -> Outcome:
    first = shortcuts[0]
    cue = thing(report.run, first)
    label = "Shortcut found" if len(shortcuts) == 1 else f"{len(shortcuts)} shortcuts found"
    command = repair_command(report.run)
    if not _is_grave(report, first):
        headline = f"The classifier leans a little on {cue} to answer {quoted(first.class_name)}"
        advice = (
            "Surroundings can be a fair clue. If the classifier will see its subjects in other places, "
            "repair it with the command below; if not, this can stay."
        )
        tone: Tone = "bad" if any(_is_grave(report, other) for other in shortcuts) else "doubt"
        return Outcome("shortcut", tone, label, headline, advice, command)
    headline = f"The classifier relies on {cue} to answer {quoted(first.class_name)}"
    advice = (
        "A shortcut like this works on these images, and fails where the cue is missing or misplaced. "
        "Repair it with the command below."
    )
    return Outcome("shortcut", "bad", label, headline, advice, command)


def _inconclusive(report: Report, audit: Audit) -> Outcome | None:
    if report.measures.fidelity < LOW_FIDELITY:
        headline = "No shortcut showed, but the explanations fit too poorly to rule one out"
        advice = "Fit them again for longer, or on more images: add --set train.min_steps=3000 and a new --out."
        return Outcome("inconclusive", "doubt", "Inconclusive", headline, advice)
    if skipped := sum(finding.kind != "object" for finding in audit.tested if finding.left_out):
        headline = f"No shortcut showed, but the audit left out {counted(skipped, 'possible one')}"
        command = run_command("audit", report.run, "--all", "--no-pairs")
        return Outcome("inconclusive", "doubt", "Inconclusive", headline, "Try them all, and report again.", command)
    if untried := sum(finding.kind != "object" for finding in audit.unmeasured):
        headline = f"No shortcut showed, but {counted(untried, 'possible one')} had too few images to test"
        command = run_command("report", report.run, "--data", "MORE_IMAGES")
        return Outcome("inconclusive", "doubt", "Inconclusive", headline, "Try it on more images.", command)
    return None


def _weak(report: Report) -> Outcome | None:
    accuracy = report.measures.balanced_accuracy
    if accuracy is None or accuracy >= POOR_RECALL:
        return None
    headline = f"No shortcut was found, but its balanced accuracy is only {rounded(accuracy)}"
    advice = (
        "If you expected better, check the order of the classes and the preprocessing, then see the mistakes below."
    )
    return Outcome("weak", "doubt", "Low accuracy", headline, advice)


def _clear(report: Report, audit: Audit) -> Outcome:
    tried = len(audit.tested) - len(audit.unmeasured)
    advice = (
        f"A shortcut is {SHORTCUT}, such as a watermark or a background. flint sorted the "
        f"{counted(report.run.attribute_count, 'visual pattern')} that it found in the classifier, ran "
        f"{counted(tried, 'experiment')} on them, and saw no mark or background sway it. There is nothing to repair. "
        "To be told if a retrained model learns one, give flint check this requirement:"
    )
    command = run_command("check", report.run, "--require", "effect<=0.05")
    return Outcome("clear", "good", "No shortcut found", "The checks ran and found no shortcut", advice, command)


def _after_repair(report: Report, repair: RepairRecord, now: Outcome) -> Outcome:
    if not repair.helped:
        advice = "Keep the original weights. The figures before and after are below."
        return Outcome("not_repaired", "bad", "Not repaired", repair.verdict.removesuffix("."), advice)
    if now.status != "clear":
        return replace(
            now, label=f"Repaired; {now.label[0].lower()}{now.label[1:]}", advice=f"{repair.verdict} {now.advice}"
        )
    advice = f"{repair.verdict} The new weights are {report.run.path / REPAIRED_WEIGHTS}. To keep them so, require:"
    headline = "The repair worked, and no shortcut is left that flint can find"
    return Outcome("repaired", "good", "Repaired", headline, advice, now.command)
