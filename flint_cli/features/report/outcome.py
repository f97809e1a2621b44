"""What a report comes to, in sentences for a newcomer. The page, the terminal and Markdown all show these."""

from dataclasses import dataclass, replace
from typing import Literal

from flint_cli.features.audit import EFFECT_LIMIT, SHIFT_LIMIT, UNTESTED, Audit, Finding, thing
from flint_cli.features.evaluate import POOR_RECALL, failing_classes, failing_label, failing_sentence, recalls_of
from flint_cli.features.report.contents import Report
from flint_cli.features.report.facts import Fact, facts
from flint_cli.features.report.omissions import left_out
from flint_cli.output.cards import Tone
from flint_cli.output.commands import repair_command, run_command
from flint_cli.output.plain_words import counted, quoted, rounded
from flint_cli.run.format import REPAIRED_WEIGHTS
from flint_cli.run.repair import RepairRecord

Status = Literal["shortcut", "clear", "weak", "inconclusive", "not_checked", "repaired", "not_repaired"]
SHORTCUT = "a cue that works on these images but is not the subject"
RETRAIN = "flint cannot repair this kind of model. Train it on images in which the cue does not go with the class."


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
    if report.drift and report.drift.mattering:
        change = report.drift["changes"][0]["sentence"].removesuffix(".")
        headline = f"{outcome.headline}. The field has drifted. {change}"
        outcome = replace(outcome, tone="bad", label=f"{outcome.label}; the field has drifted", headline=headline)
    if report.data and report.data.leaks_matter:
        outcome = replace(outcome, tone="bad", label=f"{outcome.label}; the test set leaks")
    if failed := sum(not gate.met for gate in report.gates):
        outcome = replace(outcome, tone="bad", label=f"{outcome.label}; {counted(failed, 'requirement')} not met")
    warnings = [*report.run.measures.classifier_warnings, *report.measures.warnings, *left_out(report)]
    return Verdict(outcome, facts(report), list(dict.fromkeys(warnings)))


def _of_audit(report: Report) -> Outcome:
    audit = report.audit
    if audit is None or (audit.unmeasured == audit.tested and not audit.is_constant):
        return _not_checked(report)
    if audit.shortcuts:
        return _shortcut(report, audit.shortcuts)
    # A poor classifier has no clear gap and no steady answers, and then that is the thing to say.
    is_explained = all(doubt.cause in ("no_gap", "undecided") for doubt in audit.doubts)
    return (_weak(report) if is_explained else None) or _inconclusive(report, audit) or _clear(report, audit)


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
    label = "Shortcut found" if len(shortcuts) == 1 else f"{len(shortcuts)} shortcuts found"
    headline = f"The classifier relies on {thing(report.run, first)} to answer {quoted(first.class_name)}"
    advice = "A shortcut like this works on these images, and fails where the cue is missing or misplaced. "
    if first.kind != "mark":
        advice += "If it is fair evidence for you, accept it with flint review. "
    if not report.run.is_repairable:
        return Outcome("shortcut", "bad", label, headline, f"{advice}{RETRAIN}")
    advice += "Repair it with the command below." if first.kind == "mark" else "If not, repair it."
    return Outcome("shortcut", "bad", label, headline, advice, repair_command(report.run, review=report.review))


def _inconclusive(report: Report, audit: Audit) -> Outcome | None:
    if not audit.doubts:
        return None
    doubt = audit.doubts[0]
    headline = f"A shortcut cannot be ruled out, because {doubt.problem}"
    command = run_command("check", report.run, *doubt.flags) if doubt.flags else None
    return Outcome("inconclusive", "doubt", "Inconclusive", headline, doubt.step, command)


def _weak(report: Report) -> Outcome | None:
    accuracy = report.measures.balanced_accuracy
    if accuracy is None or accuracy >= POOR_RECALL:
        return None
    headline = f"No shortcut was proven, but its balanced accuracy is only {rounded(accuracy)}"
    advice = (
        "If you expected better, check the order of the classes and the preprocessing, then see the mistakes below."
    )
    return Outcome("weak", "doubt", "Low accuracy", headline, advice)


def _clear(report: Report, audit: Audit) -> Outcome:
    but = f", apart from {counted(len(audit.accepted), 'accepted finding')}" if audit.accepted else ""
    advice = (
        f"A shortcut is {SHORTCUT}, such as a watermark or a background. flint swapped everything outside the subject "
        f"between classes, and tested each mark that it found. With 95% confidence, none of that turns "
        f"{rounded(EFFECT_LIMIT)} of the answers or shifts the score by {SHIFT_LIMIT} of the gap between classes{but}. "
        f"{UNTESTED} To be told if a retrained model learns a shortcut, give flint check this requirement:"
    )
    review = ["--review", report.review] if report.review else []
    command = run_command("check", report.run, *review, "--require", f"effect<={EFFECT_LIMIT}")
    return Outcome("clear", "good", "No shortcut found", f"The checks found no shortcut{but}", advice, command)


def _after_repair(report: Report, repair: RepairRecord, now: Outcome) -> Outcome:
    if not repair.helped:
        advice = "Keep the original weights. The figures before and after are below."
        return Outcome("not_repaired", "bad", "Not repaired", repair.verdict.removesuffix("."), advice)
    if repair.outcome == "data_must_change" and now.status != "shortcut":
        headline = "The repair removed what flint can edit, but the class is still given away"
        return Outcome("inconclusive", "bad", "The data must change", headline, repair.verdict)
    if now.status != "clear":
        return replace(
            now, label=f"Repaired; {now.label[0].lower()}{now.label[1:]}", advice=f"{repair.verdict} {now.advice}"
        )
    advice = f"{repair.verdict} The new weights are {report.run.path / REPAIRED_WEIGHTS}. To keep them so, require:"
    label = "Repaired" if repair.outcome == "verified" else "Repaired; unverified in the field"
    return Outcome("repaired", "good", label, "No shortcut is left that flint can find", advice, now.command)
