"""Findings in words, the same in the terminal, in pictures and on the page."""

from flint_cli.features.audit.findings import Finding
from flint_cli.features.audit.reliance import Reliance
from flint_cli.features.audit.result import Audit
from flint_cli.output.base import names_of
from flint_cli.output.plain_words import LOOK_WORDS, counted, known_as, quoted
from flint_cli.output.summary import number, rounded
from flint_cli.run.run import Run
from flint_cli.support.files import Json

KIND_WORDS = {"mark": "a mark", "context": "the surroundings", "object": "the subject", "unknown": "an unknown region"}
BAND_WORDS = {"outside": "the outer band of the image", "inside": "the middle of the image"}
SPLIT_WORDS = {"train": "training", "test": "test", "data": "given"}
# An attribute that carries less of a shift than this is not worth naming.
LEAST_PART = 0.05
CAUSES = {"cap": "as there are so many; flint audit --all tries them", "time": "for want of time"}
UNTESTED = (
    "This cannot show a cue that is part of the subject, such as a breed's usual collar or one scanner's texture, "
    "nor one that these images lack."
)


def described(run: Run, finding: Finding) -> Json:
    return finding.to_dict() | names_of(run, finding.attributes)


def thing(run: Run, finding: Finding) -> str:
    """Such as `a mark (watermark)`."""
    if finding.look:
        return LOOK_WORDS[finding.look]
    if finding.other:
        return f"another object ({quoted(finding.other)})"
    words = KIND_WORDS[finding.kind]
    if finding.kind == "unknown":
        words = BAND_WORDS.get(finding.region, words)
    carrying = [part.attribute for part in finding.parts if part.share >= LEAST_PART]
    name = known_as(run, list(dict.fromkeys(carrying + finding.attributes)))
    return f"{words} ({name})" if name else words


def answer_word(run: Run, finding: Finding, answer: int) -> str:
    """One of an `Example`'s classes."""
    return run.classes[answer] if answer < len(run.classes) else f"no {finding.class_name}"


def outcome_word(finding: Finding) -> str:
    if finding.effect is None:
        return "left out" if finding.left_out else "not measured"
    if finding.is_shortcut:
        return "shortcut"
    if finding.is_suspect and finding.is_cleared:
        return "under the limits"
    if finding.decision == "accepted":
        return "accepted"
    if finding.kind == "object":
        return "no fault" if finding.proven else "no effect proven"
    return "may be the subject" if finding.kind == "unknown" else "undecided"


def title(run: Run, finding: Finding) -> str:
    verb = "relies" if finding.proven else "may rely"
    return f"{finding.class_name} {verb} on {thing(run, finding)}"


def proof(finding: Finding) -> str:
    """For a finding that was measured."""
    name = quoted(finding.class_name)
    images = f"{finding.images:,} images of other classes"
    if finding.region == "outside":
        edit = f"With the surroundings of {name} swapped in"
        control = "with those of their own class"
    elif finding.other:
        edit, control = f"With {quoted(finding.other)} pasted in", "with the same area from an image of neither"
    elif finding.look:
        edit, control = f"Given {LOOK_WORDS[finding.look]}", "under the control"
    else:
        edit, control = "With it pasted in", "with the same area from an image without it"
    words = (
        f"{edit}, {rounded(finding.turned)} of {images} are called {name}, against {rounded(finding.control)} "
        f"{control}: an effect of {_figure(finding.effect, finding.interval)}."
    )
    if finding.shift is not None:
        words += f" The score shifts by {_figure(finding.shift, finding.shift_interval)} of the gap between classes."
    if finding.lost is not None:
        taken = f"With {quoted(finding.other)} covered" if finding.other else "In other surroundings"
        share = _figure(finding.lost, finding.lost_interval)
        words += f" {taken}, the share of real ones that are found falls by {share} more than under a control."
    return words


def explanation(run: Run, finding: Finding) -> str:
    """Which attributes carry the shift, or nothing if that was not tested."""
    if finding.unexplained is None:
        return ""
    carrying = [part for part in finding.parts if part.share >= LEAST_PART]
    parts = [f"{run.label(part.attribute)} carries {rounded(part.share)}" for part in carrying]
    if not finding.attributes:
        return "No attribute lies there, so the whole shift is unexplained."
    together = f"The attributes that lie there leave {rounded(finding.unexplained)} of the shift unexplained."
    return f"{together} Alone, {', '.join(parts)}." if parts else together


def subject_sentence(audit: Audit) -> str:
    return f"For the subject, flint took {audit.subject.description}." if audit.subject else ""


def _figure(value: float | None, interval: list[float] | None) -> str:
    low, high = interval or (None, None)
    return f"{number(value)} ({number(low)} to {number(high)})"


def left_out_of_audit(audit: Audit) -> list[str]:
    lines = []
    for cause, words in CAUSES.items():
        if skipped := [finding.is_suspect for finding in audit.tested if finding.left_out == cause]:
            suspects = counted(skipped.count(True), "possible shortcut")
            lines.append(f"The audit did not try {suspects} and {counted(skipped.count(False), 'subject')}, {words}.")
    if audit.unpaired_classes:
        lines.append(
            f"Single attributes were not tested in {audit.unpaired_classes:,} of the classes, {CAUSES['cap']}."
        )
    return lines


def reliance_sentence(found: Reliance) -> str:
    lead = {True: "The classifier relies on it.", False: "The classifier hardly heeds it."}
    moved = "" if found.shift is None else f", and moves that score by {found.shift:z.2f} of the gap between classes"
    return (
        f"{'The experiment was not decisive.' if found.relied_on is None else lead[found.relied_on]} "
        f"Pasted into {found.trials:,} images, it turns {rounded(max(found.effect, 0))} more of them into "
        f"{quoted(found.class_name)} than a control does{moved}."
    )
