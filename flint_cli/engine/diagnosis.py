"""Warnings about a classifier or an interpreter that a reader should see before the figures."""

from typing import Any

from flint_cli.support.errors import listing
from flint_cli.training.accuracy import accuracy_warnings as accuracy_warnings

FEW_IMAGES = 30


def metric_warnings(metrics: dict[str, Any]) -> list[str]:
    found = []
    if metrics["fidelity"] < 0.9:
        found.append(
            f"The interpreter agrees with the predictor on only {metrics['fidelity']:.0%} of images, "
            "so its explanations often do not speak for it. Train longer, or tap later layers. "
            "If the predictor is unsure of most images, lower loss.anchor.weight."
        )
    elif metrics["worst_class_fidelity"] < 0.85:
        found.append(f"Fidelity is only {metrics['worst_class_fidelity']:.0%} for class {metrics['worst_class']}.")
    if metrics["fidelity_baseline"] > 0.85:
        found.append(
            f"The predictor gives {metrics['fidelity_baseline']:.0%} of images one class, so fidelity is cheap."
        )
    if few := [name for name, row in metrics["per_class"].items() if row["images"] < FEW_IMAGES]:
        found.append(f"Figures are loose for classes with under {FEW_IMAGES} test images: {listing(few, 6)}.")
    if (metrics["overlap"] or 0) > 0.7:
        found.append(f"Overlap is {metrics['overlap']:.2f}: a class's attributes are near copies of each other.")
    if metrics["deletion"] is not None and metrics["deletion"] >= metrics["deletion_random"]:
        found.append(
            "Hiding what the maps point at hurts the predictor no more than hiding at random. On a plain background "
            "that is common, as the fill keeps the outline; `flint audit` tests each attribute by itself."
        )
    return found
