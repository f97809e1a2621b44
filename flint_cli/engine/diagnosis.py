"""Warnings about a classifier or an interpreter that a reader should see before the figures."""

from typing import Any

import torch
from torch import Tensor

from flint_cli.support.errors import listing

FEW_IMAGES = 30


def accuracy_warnings(predicted: Tensor, labels: Tensor, classes: list[str]) -> list[str]:
    """Signs, in f's classes against the labels (both (N,)), of wrong preprocessing or class order."""
    from scipy.optimize import linear_sum_assignment

    count = len(classes)
    confusion = (predicted * count + labels).bincount(minlength=count * count).view(count, count)
    accuracy = int(confusion.trace()) / len(labels)
    outputs, order = linear_sum_assignment(confusion.numpy(), maximize=True)
    mended = int(confusion[outputs, order].sum()) / len(labels)
    # Averaged over classes, so that always answering a dominant class still counts as chance.
    present = confusion.sum(0) > 0
    recall = float((confusion.diagonal() / confusion.sum(0))[present].mean())
    commonest = int(torch.max(confusion.sum(0))) / len(labels)
    if mended > accuracy + 0.1 and mended > commonest + 0.1:
        return [
            f"The classes look out of order: accuracy would be {mended:.0%}, not {accuracy:.0%}, "
            f"with --classes {listing((classes[i] for i in order), 30).replace(', ', ',')}"
        ]
    if recall < 1 / count + 0.1:
        return [
            f"The predictor's accuracy, {accuracy:.0%}, is near chance. Check --weights, and data.mean, "
            "data.std and data.size against how it was trained."
        ]
    return []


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
