"""The cards under the verdict: shortcuts, what was taken for the subject, and a repair's figures."""

from flint_cli.features.report.album import Album
from flint_cli.features.report.contents import Report
from flint_cli.output.cards import Tone
from flint_cli.output.changes import judged_figures
from flint_cli.output.plain_words import counted, quoted, rounded
from flint_cli.run.repair import Change, RepairRecord
from flint_cli.support.files import Json
from flint_cli.verdict import Finding

MOST_FINDINGS = 100
MOST_CHANGES = 4


def finding_cards(report: Report) -> list[Json]:
    """The verdict's own first, then shortcuts, what is undecided, and what was accepted."""
    leading = report.verdict.outcome.finding
    numbered = list(enumerate(report.reviewable, 1))
    numbered.sort(key=lambda pair: (pair[1] is not leading, not pair[1].is_shortcut, pair[1].decision == "accepted"))
    return [_card(report, finding, number) for number, finding in numbered[:MOST_FINDINGS]]


def standing_words(finding: Finding) -> str:
    return "confirmed shortcut" if finding.decision == "rejected" else finding.standing


def tone_of(finding: Finding) -> Tone:
    return "bad" if finding.is_shortcut else "plain" if finding.decision else "doubt"


def subject_pictures(report: Report) -> list[str]:
    album = Album(160, 1)
    subjects = report.audit.subjects if report.audit and report.run.recipe.thumbnails else []
    return [album.add(pixels, mask.float()) for pixels, mask in subjects]


def _card(report: Report, finding: Finding, number: int) -> Json:
    """`number` is as `flint review` has it. Findings that are of one cue share their decision's `key`."""
    cue = finding.cue.words(report.run)
    verb = "can" if finding.proven else "may"
    source = next(result for result in report.results.values() if any(one is finding for one in result.findings))
    first_alike = next(filter(finding.cue.identity().is_same, (one.cue.identity() for one in report.reviewable)))
    notes = [finding.cue.explanation(report.run)]
    if finding.found and (left := finding.found.hidden_shift) is not None:
        notes.append(f"With the subject hidden, {rounded(min(max(left, 0), 1))} of the gap is left.")
    if finding.kind == "mark" and finding.sources.train_share is not None:
        notes.append(f"It is in {rounded(finding.sources.train_share)} of the training images of {finding.class_name}.")
    elif finding.kind == "mark" and finding.sources.share is not None:
        notes.append(f"It is in {rounded(finding.sources.share)} of these images of {finding.class_name}.")
    return {
        "finding": finding,
        "number": number,
        "key": first_alike.model_dump_json(),
        "tone": tone_of(finding),
        "standing": standing_words(finding).capitalize(),
        "title": f"{cue[0].upper()}{cue[1:]} {verb} make it answer {quoted(finding.class_name)}",
        "notes": " ".join(filter(None, notes)),
        "strips": [strip for strip in source.strips(finding) if strip.pictures and report.run.recipe.thumbnails],
    }


def change_cards(repair: RepairRecord) -> list[Json]:
    cards = [_accuracy_card(*pair) for judged in repair.judged[:1] for pair in judged_figures(judged)]
    for effect in filter(lambda one: one.before and one.after, repair.effects[:MOST_CHANGES]):
        tone = "good" if effect.fell or effect.shift_fell else "bad"
        meaning = f"Other classes' images that it turns into {quoted(effect.class_name)}, beyond its control."
        cards.append({"title": f"Effect of {effect.name}", "figures": effect, "tone": tone, "meaning": meaning})
    cards += [_accuracy_card(f"Right on {change.slice}", change) for change in repair.slices[:1]]
    return [*cards, _accuracy_card("Right overall", repair.accuracy)]


def _accuracy_card(title: str, change: Change) -> Json:
    tone = "good" if change.rose else "doubt" if change.fell else "plain"
    points, low, high = (f"{100 * value:+.1f}" for value in (change.change, *change.interval))
    meaning = f"{points} points ({low} to {high}) on {counted(change.after.images, 'image')}."
    return {"title": title, "figures": change, "tone": tone, "meaning": meaning}
