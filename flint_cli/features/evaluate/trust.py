"""Whether an interpreter's explanations can be taken as true of the classifier."""

from flint_cli.output.plain_words import counted, rounded
from flint_cli.run.measures import LOW_FIDELITY, Measures
from flint_cli.support.errors import listing
from flint_cli.verdict import Fact

QUESTION = "Can these explanations be trusted?"
HIGH_FIDELITY = 0.95
# Contributions that are all three times too large, or too small, have this agreement. At twice, it is the higher one.
LOW_AGREEMENT = 0.6
HIGH_AGREEMENT = 0.8
# With more of the images in one predicted class, always giving that class would agree nearly as often.
LOPSIDED = 0.85
FEW_IMAGES = 30
FEWEST_REMOVALS = 15


def trust(measures: Measures) -> Fact:
    """The answer is "Yes" only if the explanations give f's answers, and foretell what taking things out does."""
    images = counted(measures.images, "image")
    detail = f"They lead to the classifier's own answer on {rounded(measures.fidelity)} of {images}"
    agreement = _agreement(measures)
    if measures.fidelity < LOW_FIDELITY:
        return Fact(QUESTION, "No", f"{detail}, which is too few to rely on them.", "bad")
    if measures.images < FEW_IMAGES:
        return Fact(QUESTION, "Too few images to say", f"{detail}.", "doubt")
    if fault := _removal_fault(measures):
        return Fact(QUESTION, "No", f"{detail}, but {fault}.", "bad")
    if measures.fidelity_baseline > LOPSIDED:
        reason = "that is easy, as the classifier gives nearly all of them the same answer"
        return Fact(QUESTION, "Hard to say", f"{detail}, but {reason}.", "doubt")
    if agreement is None:
        reason = "too few of them, or none, were tested by taking things out of the images"
        return Fact(QUESTION, "Not tested", f"{detail}, but {reason}.", "doubt")
    detail += f", and foretell what taking a thing out does to its score with an agreement of {agreement:.2f} out of 1."
    if round(measures.fidelity, 2) < HIGH_FIDELITY or round(agreement, 2) < HIGH_AGREEMENT:
        return Fact(QUESTION, "Mostly", detail, "doubt")
    return Fact(QUESTION, "Yes", detail, "good")


def metric_warnings(measures: Measures, shift: str | None = None) -> list[str]:
    """`shift` says how the images differ from the training images, where that is why fidelity is low."""
    found = []
    low = f"The interpreter agrees with the classifier on only {measures.fidelity:.0%} of"
    if measures.fidelity < LOW_FIDELITY and shift:
        advice = "See flint slices, and fit the interpreter to such images."
        found.append(f"{low} these images, because of a shift from the training images: {shift} {advice}")
    elif measures.fidelity < LOW_FIDELITY:
        advice = "Train longer, or choose later layers with --layers."
        found.append(f"{low} images, so its explanations are often wrong. {advice}")
    elif measures.worst_class_fidelity < 0.85:
        found.append(f"Fidelity is only {measures.worst_class_fidelity:.0%} for class {measures.worst_class}.")
    if measures.fidelity_baseline > LOPSIDED:
        found.append(
            f"The classifier gives the same answer for {measures.fidelity_baseline:.0%} of the images. An interpreter "
            "that always gave that answer would agree with it as often, so a high fidelity says little here."
        )
    rows = measures.per_class.items()
    if few := [name for name, row in rows if min(row.images, row.labelled_images or row.images) < FEW_IMAGES]:
        found.append(
            f"These classes have under {FEW_IMAGES} test images, so their figures are uncertain: {listing(few, 6)}."
        )
    if measures.overlap is not None and measures.overlap > 0.7:
        found.append(f"Overlap is {measures.overlap:.2f}: a class's attributes are near copies of each other.")
    if fault := _removal_fault(measures):
        found.append(f"The attributes may not be what the classifier uses: {fault}.")
    return found


def _removal_fault(measures: Measures) -> str | None:
    """What is wrong with the contributions, if enough of them were tested."""
    agreement = _agreement(measures)
    if agreement is None:
        return None
    if agreement < LOW_AGREEMENT:
        return (
            "taking an attribute's thing out of an image does not change the classifier's score as its contribution "
            f"says (agreement {agreement:z.2f})"
        )
    return like_control(measures)


def like_control(measures: Measures) -> str | None:
    """Says so if the agreement is not surely ahead of its control's."""
    if not measures.removal_interval or (measures.removal_control or 0) < measures.removal_interval[0]:
        return None
    return (
        "taking out a region elsewhere fits the contributions about as well as taking out the attribute's own "
        f"(agreement {measures.removal_control:z.2f} against {measures.removal_agreement:z.2f})"
    )


def _agreement(measures: Measures) -> float | None:
    return measures.removal_agreement if measures.removal_images >= FEWEST_REMOVALS else None
