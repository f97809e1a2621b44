"""Warnings about an interpreter that a reader should see before the figures."""

from flint_cli.run.measures import LOW_FIDELITY, ClassMeasures, Measures
from flint_cli.support.errors import listing

FEW_IMAGES = 30


def metric_warnings(measures: Measures, shift: str | None = None) -> list[str]:
    """`shift` says how the images differ from the training images, where that is why fidelity is low."""
    found = []
    if measures.fidelity < LOW_FIDELITY and shift:
        found.append(
            f"The interpreter agrees with the predictor on only {measures.fidelity:.0%} of these images, because of a "
            f"shift from the training images: {shift} See flint slices, and fit it to images like these."
        )
    elif measures.fidelity < LOW_FIDELITY:
        found.append(
            f"The interpreter agrees with the predictor on only {measures.fidelity:.0%} of images, "
            "so its explanations often do not speak for it. Train longer, or tap later layers. "
            "If the predictor is unsure of most images, lower loss.anchor.weight."
        )
    elif measures.worst_class_fidelity < 0.85:
        found.append(f"Fidelity is only {measures.worst_class_fidelity:.0%} for class {measures.worst_class}.")
    if measures.fidelity_baseline > 0.85:
        found.append(f"The predictor gives {measures.fidelity_baseline:.0%} of images one class, so fidelity is cheap.")
    if few := [name for name, row in measures.per_class.items() if _fewest(row) < FEW_IMAGES]:
        found.append(f"Figures are loose for classes with under {FEW_IMAGES} test images: {listing(few, 6)}.")
    if measures.overlap is not None and measures.overlap > 0.7:
        found.append(f"Overlap is {measures.overlap:.2f}: a class's attributes are near copies of each other.")
    if measures.deletion is not None and measures.deletion >= (measures.deletion_random or 0):
        found.append(
            "Hiding what the maps point at hurts the predictor no more than hiding at random. "
            "`flint audit` tests each attribute by itself."
        )
    return found


def _fewest(figures: ClassMeasures) -> int:
    """The images behind a class's fidelity, or behind its accuracy if they are fewer."""
    return min(figures.images, figures.labelled_images or figures.images)
