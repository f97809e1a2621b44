"""The cards under the verdict: shortcuts, what was taken for the subject, and a repair's figures."""

from dataclasses import dataclass
from pathlib import Path

from flint_cli.experiment import Example
from flint_cli.features.audit import SPLIT_WORDS, Audit, Finding, answer_word, explanation, outcome_word, proof, thing
from flint_cli.features.report.facts import Tone
from flint_cli.features.report.sections.pictures import Album
from flint_cli.output.changes import judged_figures
from flint_cli.output.commands import repair_command
from flint_cli.output.plain_words import counted, quoted, rounded
from flint_cli.run.repair import Change, Figure, RepairRecord
from flint_cli.run.run import Run

MOST_FINDINGS = 100
MOST_CHIPS = 4
MOST_CHANGES = 4


@dataclass(frozen=True)
class Captioned:
    picture: str
    title: str
    caption: str


@dataclass(frozen=True)
class FindingCard:
    """`steps` are the cue, and another image before and after it was put in. `number` is as `flint review` has it."""

    finding: Finding
    number: int
    tone: Tone
    standing: str
    title: str
    proof: str
    notes: str
    attributes: list[int]
    steps: list[Captioned]
    advice: str
    command: list[str] | None


@dataclass(frozen=True)
class ChangeCard:
    title: str
    before: Figure
    after: Figure
    tone: Tone
    meaning: str


def finding_cards(audit: Audit, review: Path | None) -> list[FindingCard]:
    """Shortcuts, then what is undecided, then what was accepted."""
    album = Album(224, 2)
    numbered = list(enumerate(audit.reviewable, 1))
    numbered.sort(key=lambda pair: (not pair[1].is_shortcut, pair[1].decision == "accepted"))
    return [_card(audit, finding, number, album, review) for number, finding in numbered[:MOST_FINDINGS]]


def subject_pictures(audit: Audit) -> list[str]:
    album = Album(160, 1)
    return [album.add(pixels, mask.float()) for pixels, mask in audit.subjects] if audit.run.recipe.thumbnails else []


def _card(audit: Audit, finding: Finding, number: int, album: Album, review: Path | None) -> FindingCard:
    run = audit.run
    cue = thing(run, finding)
    example = audit.examples.get(finding.concept) if run.recipe.thumbnails else None
    # Surroundings go together: with only one class's removed, the others' still tell the classes apart.
    alone = finding.kind == "mark" and len(audit.shortcuts) > 1
    what = "it" if alone or len(audit.shortcuts) == 1 else "all the shortcuts listed here"
    carrying = [part.attribute for part in finding.parts]
    is_repaired = finding.is_shortcut and run.is_repairable
    verb = "can" if finding.proven else "may"
    return FindingCard(
        finding=finding,
        number=number,
        tone="bad" if finding.is_shortcut else "plain" if finding.decision else "doubt",
        standing=outcome_word(finding).capitalize(),
        title=f"{cue[0].upper()}{cue[1:]} {verb} make it answer {quoted(finding.class_name)}",
        proof=proof(finding),
        notes=" ".join(filter(None, [explanation(run, finding), _hidden(finding), _spread(finding)])),
        attributes=list(dict.fromkeys(carrying + finding.attributes))[:MOST_CHIPS],
        steps=_steps(run, finding, example, album) if example else [],
        advice=f"Unless the cue is a fair one, train a copy of the classifier to do without {what}:",
        command=repair_command(run, finding.attributes if alone else None, review) if is_repaired else None,
    )


def _hidden(finding: Finding) -> str:
    if finding.hidden_shift is None:
        return ""
    return f"With the subject hidden, {rounded(min(max(finding.hidden_shift, 0), 1))} of the gap is left."


def _spread(finding: Finding) -> str:
    if finding.kind != "mark":
        return ""
    if finding.train_share is not None:
        return f"It is in {rounded(finding.train_share)} of the training images of {finding.class_name}."
    return f"It is in {rounded(finding.share)} of these images of {finding.class_name}."


def _steps(run: Run, finding: Finding, case: Example, album: Album) -> list[Captioned]:
    before, after = (f"called\n{quoted(answer_word(run, finding, c))}" for c in case.classes[:2].tolist())
    sure_before, sure_after = (f"{min(chance, 0.99):.0%} sure" for chance in case.probabilities[:2].tolist())
    cue = f"The cue, on\n{quoted(finding.other or finding.class_name)}"
    source = f"a {SPLIT_WORDS[finding.split]} image"
    outline = None if finding.look else case.mask.float()
    return [
        Captioned(album.add(case.donor, outline), cue, source),
        Captioned(album.add(case.host), f"Before: {before}", sure_before),
        Captioned(album.add(case.changed), f"After: {after}", f"with the cue; {sure_after}"),
    ]


def change_cards(repair: RepairRecord) -> list[ChangeCard]:
    cards = [_accuracy_card(*pair) for judged in repair.judged[:1] for pair in judged_figures(judged)]
    cards += [
        ChangeCard(
            f"Effect of {effect.name}",
            effect.before,
            effect.after,
            "good" if effect.fell or effect.shift_fell else "bad",
            f"Other classes' images that it turns into {quoted(effect.class_name)}, beyond its control.",
        )
        for effect in repair.effects[:MOST_CHANGES]
        if effect.before and effect.after
    ]
    cards += [_accuracy_card(f"Right on {change.slice}", change) for change in repair.slices[:1]]
    return [*cards, _accuracy_card("Right overall", repair.accuracy)]


def _accuracy_card(title: str, change: Change) -> ChangeCard:
    tone: Tone = "good" if change.rose else "doubt" if change.fell else "plain"
    low, high = (100 * end for end in change.interval)
    meaning = (
        f"{100 * change.change:+.1f} points ({low:+.1f} to {high:+.1f}) on {counted(change.after.images, 'image')}."
    )
    return ChangeCard(title, change.before, change.after, tone, meaning)
