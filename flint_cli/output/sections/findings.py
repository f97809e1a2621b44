"""The cards under the verdict: shortcuts, what a sound classifier goes by, and a repair's figures."""

from dataclasses import dataclass

from flint_cli.engine.audit import Audit
from flint_cli.engine.findings import Demonstration, Finding
from flint_cli.output.commands import repair_command
from flint_cli.output.facts import Tone
from flint_cli.output.plain_words import counted, proof, quoted, rounded, thing
from flint_cli.output.sections.pictures import Album
from flint_cli.output.sentences import SPLIT_WORDS
from flint_cli.run.repair import Change, Figure, RepairRecord
from flint_cli.run.run import Run

MOST_FINDINGS = 100
MOST_SUBJECTS = 5
MOST_CHIPS = 4
MOST_CHANGES = 4


@dataclass(frozen=True)
class Captioned:
    picture: str
    title: str
    caption: str


@dataclass(frozen=True)
class FindingCard:
    """`steps` are the cue, and another image before and after it was carried in."""

    finding: Finding
    title: str
    proof: str
    spread: str
    attributes: list[int]
    steps: list[Captioned]
    advice: str
    command: list[str]


@dataclass(frozen=True)
class ChangeCard:
    title: str
    before: Figure
    after: Figure
    tone: Tone
    meaning: str


def finding_cards(audit: Audit) -> list[FindingCard]:
    run = audit.run
    album = Album(224, 2)
    cases = _demonstrations(audit)
    cards = []
    for number, finding in enumerate(audit.shortcuts[:MOST_FINDINGS]):
        cue = thing(run, finding)
        # Surroundings go together: with only one class's removed, the others' still tell the classes apart.
        alone = finding.kind == "mark" and len(audit.shortcuts) > 1
        what = "it" if alone or len(audit.shortcuts) == 1 else "all the shortcuts listed here"
        cards.append(
            FindingCard(
                finding=finding,
                title=f"{cue[0].upper()}{cue[1:]} can make it answer {quoted(finding.class_name)}",
                proof=proof(finding),
                spread=_spread(finding),
                attributes=finding.attributes[:MOST_CHIPS],
                steps=_steps(run, finding, cases[number], album) if number < len(cases) else [],
                advice=f"Unless the cue is a fair one, train a copy of the classifier to do without {what}:",
                command=repair_command(run, finding.attributes if alone else None),
            )
        )
    return cards


def subject_pictures(audit: Audit) -> list[Captioned]:
    """Where nothing is wrong, the regions that do sway the classifier."""
    album = Album(224, 1)
    shown = [] if audit.shortcuts else list(zip(audit.findings, _demonstrations(audit), strict=False))
    return [
        Captioned(
            album.add(case.donor, case.mask.float()),
            finding.class_name,
            f"pasted in, it wins over {rounded(finding.effect)} of other images",
        )
        for finding, case in shown[:MOST_SUBJECTS]
    ]


def _demonstrations(audit: Audit) -> list[Demonstration]:
    return audit.demonstrations if audit.run.recipe.thumbnails else []


def _spread(finding: Finding) -> str:
    if finding.train_share is not None:
        return f"It is in {rounded(finding.train_share)} of the training images of {finding.class_name}."
    return f"It is in {rounded(finding.share)} of these images of {finding.class_name}."


def _steps(run: Run, finding: Finding, case: Demonstration, album: Album) -> list[Captioned]:
    before, after = (f"called\n{quoted(run.classes[c])}" for c in case.classes[:2].tolist())
    sure_before, sure_after = (f"{min(chance, 0.99):.0%} sure" for chance in case.probabilities[:2].tolist())
    cue = f"The cue, on\n{quoted(finding.class_name)}"
    source = f"a {SPLIT_WORDS[finding.split]} image"
    outline = None if finding.look else case.mask.float()
    return [
        Captioned(album.add(case.donor, outline), cue, source),
        Captioned(album.add(case.host), f"Before: {before}", sure_before),
        Captioned(album.add(case.changed), f"After: {after}", f"with the cue added; {sure_after}"),
    ]


def change_cards(repair: RepairRecord) -> list[ChangeCard]:
    cards = [
        ChangeCard(
            f"Effect of {effect.name}",
            effect.before,
            effect.after,
            "good" if effect.fell else "bad",
            f"Other classes' images that it turns into {quoted(effect.class_name)}. Lower is better.",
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
