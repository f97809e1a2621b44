"""The three questions that a report answers beside its verdict."""

from dataclasses import dataclass
from typing import Literal

from flint_cli.engine.diagnosis import LOW_FIDELITY
from flint_cli.engine.report import Report
from flint_cli.output.plain_words import between, counted, rounded, slice_figures, slice_name
from flint_cli.run.measures import Measures
from flint_cli.support.statistics import wilson_interval

Tone = Literal["bad", "doubt", "good", "plain"]
HIGH_FIDELITY = 0.95
# With more of the images in one predicted class, always giving that class would agree nearly as often.
LOPSIDED = 0.85
FEW_IMAGES = 30


@dataclass(frozen=True)
class Fact:
    question: str
    answer: str
    detail: str
    tone: Tone = "plain"


def facts(report: Report) -> list[Fact]:
    return [_quality(report.measures), _worst(report), _trust(report.measures)]


def _quality(measures: Measures) -> Fact:
    question = "How good is the classifier?"
    if measures.accuracy is None:
        return Fact(question, "Not measured", "These images have no labels.")
    count = sum(row.labelled_images or 0 for row in measures.per_class.values()) or measures.images
    right = round(measures.accuracy * count)
    detail = f"That is {right:,} of {counted(count, 'image')}: {between(wilson_interval(right, count))}"
    return Fact(question, f"{rounded(measures.accuracy)} right", f"{detail}, allowing for chance.")


def _worst(report: Report) -> Fact:
    question = "Where is it worst?"
    if report.slices and report.slices.slices:
        worst = report.slices.slices[0]
        return Fact(question, slice_name(report.run, worst, report.audit), slice_figures(worst), "doubt")
    rows = {name: row for name, row in report.measures.per_class.items() if row.accuracy is not None}
    if not rows:
        return Fact(question, "Not measured", "That needs labels too.")
    name = min(rows, key=lambda name: rows[name].accuracy or 0)
    if rows[name].accuracy == 1:
        return Fact(question, "Nowhere", "It made no mistake on these images.")
    count = rows[name].labelled_images
    images = counted(count, "image") if count else "images"
    return Fact(question, name, f"It is right on {rounded(rows[name].accuracy)} of that class's {images}.")


def _trust(measures: Measures) -> Fact:
    question = "Can these explanations be trusted?"
    detail = (
        f"They lead to the classifier's own answer on {rounded(measures.fidelity)} "
        f"of {counted(measures.images, 'image')}"
    )
    if measures.fidelity < LOW_FIDELITY:
        return Fact(question, "No", f"{detail}, which is too few to speak for it.", "bad")
    if measures.images < FEW_IMAGES:
        return Fact(question, "Too few images to say", f"{detail}.", "doubt")
    if measures.fidelity_baseline > LOPSIDED:
        return Fact(question, "Hard to say", f"{detail}, but it gives nearly all of them one class.", "doubt")
    if round(measures.fidelity, 2) < HIGH_FIDELITY:
        return Fact(question, "Mostly", f"{detail}.", "doubt")
    return Fact(question, "Yes", f"{detail}.", "good")
