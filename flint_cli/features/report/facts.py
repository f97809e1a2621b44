"""The questions that a report answers beside its verdict."""

from dataclasses import dataclass
from statistics import fmean

from flint_cli.features.evaluate import failing_classes, other_failures, recall_words, recalls_of
from flint_cli.features.report.contents import Report
from flint_cli.features.slices import slice_figures, slice_name, small_slice_note
from flint_cli.output.cards import Tone
from flint_cli.output.plain_words import between, counted, rounded
from flint_cli.output.summary import number
from flint_cli.run.measures import LOW_FIDELITY, Measures
from flint_cli.support.statistics import wilson_interval

HIGH_FIDELITY = 0.95
# With more of the images in one predicted class, always giving that class would agree nearly as often.
LOPSIDED = 0.85
FEW_IMAGES = 30
REVERSED = 0.1


@dataclass(frozen=True)
class Fact:
    question: str
    answer: str
    detail: str
    tone: Tone = "plain"


def facts(report: Report) -> list[Fact]:
    usual = [_quality(report), _worst(report), _trust(report.measures)]
    return usual + [fact for fact in (_test_set(report), _field(report), _reversal(report)) if fact]


def _test_set(report: Report) -> Fact | None:
    problems = report.data.problems(False) if report.data else []
    if not report.data or not problems:
        return None
    question = "Can the test set be trusted?"
    if report.data.leaks_matter:
        return Fact(question, "No", f"{problems[0].title}. {problems[0].lines[0]}", "bad")
    return Fact(question, "Not fully", " ".join(f"{card.title}." for card in problems), "doubt")


def _field(report: Report) -> Fact | None:
    if not report.drift:
        return None
    card = report.drift.verdict()
    return Fact("What changed in the field?", card.title, " ".join(card.lines), card.tone)


def _reversal(report: Report) -> Fact | None:
    """An attribute that went with a class in training, and by these images' labels goes with the others."""
    shifts = (report.slices.shifts or []) if report.slices and report.slices.labelled else []
    shift = next((shift for shift in shifts if shift.tie < -REVERSED), None)
    if shift is None:
        return None
    detail = shift.sentence(f"Attribute {report.run.label(shift.attribute)}")
    return Fact("Are these images like the training images?", "No, a cue has changed sides", detail, "bad")


def _quality(report: Report) -> Fact:
    question = "How good is the classifier?"
    measures = report.measures
    if measures.accuracy is None:
        return Fact(question, "Not measured", "These images have no labels.")
    tone: Tone = "doubt" if failing_classes(recalls_of(measures)) else "plain"
    if not report.run.task.has_one_answer:
        precisions = [row.precision for row in measures.per_class.values() if row.precision is not None]
        detail = (
            f"Averaged over classes, it finds a class in {rounded(measures.balanced_accuracy)} of the images that have "
            f"it, and is right in {rounded(fmean(precisions) if precisions else None)} of those where it says so."
        )
        return Fact(question, f"Mean average precision {number(measures.map)}", detail, tone)
    count = sum(row.labelled_images or 0 for row in measures.per_class.values()) or measures.images
    right = round(measures.accuracy * count)
    interval = between(wilson_interval(right, count, measures.groups))
    detail = f"It gets {right:,} of {counted(count, 'image')} right: {interval}, allowing for chance."
    answer = f"{rounded(measures.accuracy)} right"
    if rounded(measures.balanced_accuracy) != rounded(measures.accuracy):
        answer += f", or {rounded(measures.balanced_accuracy)} averaged over classes"
    return Fact(question, answer, detail, tone)


def _worst(report: Report) -> Fact:
    """A failing class comes first. Otherwise it is the worst slice or class, whichever is lower."""
    question = "Where is it worst?"
    recalls = recalls_of(report.measures)
    if not recalls:
        return Fact(question, "Not measured", "That needs labels too.")
    slices = report.slices.slices if report.slices else []
    small = small_slice_note(report.slices.small) if report.slices else ""
    if failing := failing_classes(recalls):
        worse = ""
        if slices and slices[0].accuracy < failing[0].recall:
            figures = f"{rounded(slices[0].accuracy)} of {slices[0].images:,}"
            worse = f"Worse still is {slice_name(report.run, slices[0], report.audit)}: {figures}."
        detail = _joined(f"It is right on {recall_words(failing[0])}.", other_failures(failing), worse, small)
        return Fact(question, failing[0].class_name, detail, "bad")
    weakest = min(recalls, key=lambda row: row.recall)
    if weakest.recall == 1:
        return Fact(question, "Nowhere", "It made no mistake on these images.")
    if slices and slices[0].accuracy < weakest.recall:
        detail = _joined(slice_figures(slices[0]), f"Its lowest recall is {recall_words(weakest)}.", small)
        return Fact(question, slice_name(report.run, slices[0], report.audit), detail, "doubt")
    return Fact(question, weakest.class_name, _joined(f"It is right on {recall_words(weakest)}.", small))


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _trust(measures: Measures) -> Fact:
    question = "Can these explanations be trusted?"
    detail = (
        f"They lead to the classifier's own answer on {rounded(measures.fidelity)} "
        f"of {counted(measures.images, 'image')}"
    )
    if measures.fidelity < LOW_FIDELITY:
        return Fact(question, "No", f"{detail}, which is too few to rely on them.", "bad")
    if measures.images < FEW_IMAGES:
        return Fact(question, "Too few images to say", f"{detail}.", "doubt")
    if measures.fidelity_baseline > LOPSIDED:
        return Fact(
            question,
            "Hard to say",
            f"{detail}, but that is easy, as the classifier gives nearly all of them the same answer.",
            "doubt",
        )
    if round(measures.fidelity, 2) < HIGH_FIDELITY:
        return Fact(question, "Mostly", f"{detail}.", "doubt")
    return Fact(question, "Yes", f"{detail}.", "good")
