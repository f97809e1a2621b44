"""The measures of an interpreter, from one streaming pass over held-out images."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.run.scan import Scan
from flint_cli.run.tree import Tree

CURVE = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
TOP_K = (2, 3, 5)


@dataclass(frozen=True)
class Outcomes:
    """Per image (N,): the label, the classes of f, g and the tree, and f's probability for its class."""

    labels: Tensor
    predicted: Tensor
    interpreted: Tensor
    by_tree: Tensor
    probability: Tensor


@torch.no_grad()
def measure(
    model: Flint, images: ImageSet, classes: list[str], scan: Scan, tree: Tree, threshold: float
) -> tuple[dict[str, Any], Outcomes]:
    """Every measure but deletion. `scan` gives the global relevance, which comes from the training images."""
    parts = relevant_attributes(scan.relevance, threshold)
    grams = {c: torch.zeros(len(js), len(js), dtype=torch.float64) for c, js in enumerate(parts) if len(js) > 1}
    columns = torch.zeros(3, len(images), dtype=torch.int64)
    probability, places = torch.zeros(len(images)), torch.zeros(len(images), dtype=torch.int64)
    counts, error = torch.zeros(1 + len(CURVE), dtype=torch.int64), 0.0
    for indices, pixels in images.batches("Evaluating"):
        reading = model(pixels)
        values, maps = reading.attributes.values, reading.attributes.maps
        best, predicted = reading.logits.softmax(1).max(1)
        chosen = reading.scores.argmax(1)
        columns[:, indices] = torch.stack([predicted.cpu(), chosen.cpu(), tree.predict(values)])
        probability[indices] = best.cpu()
        ranking = reading.scores.argsort(dim=1, descending=True, stable=True)
        places[indices] = (ranking == predicted[:, None]).int().argmax(1).cpu()
        strength = local_relevance(contributions(values, model.head, chosen)).abs().cpu()
        counts += (strength[..., None] > torch.tensor([threshold, *CURVE])).sum((0, 1))
        rebuilt = F.interpolate(model.decoder(values).clamp(0, 1), pixels.shape[2:], mode="bilinear")
        error += float(F.mse_loss(rebuilt, pixels)) * len(pixels)
        if maps is not None:
            for c in grams.keys() & set(chosen.tolist()):
                cells = maps[chosen == c][..., parts[c]].flatten(0, 2).cpu().double()
                grams[c] += cells.T @ cells
    outcomes = Outcomes(images.labels.cpu(), columns[0], columns[1], columns[2], probability)
    conciseness, *curve = (counts.double() / len(images)).tolist()
    return {
        **agreement(outcomes, classes),
        **{f"fidelity_top{k}": _share(places < k) for k in TOP_K},
        "conciseness": conciseness,
        "conciseness_curve": dict(zip(map(str, CURVE), curve, strict=True)),
        "reconstruction_error": error / len(images),
        "parts_per_class": statistics.median(len(js) for js, n in zip(parts, scan.samples, strict=True) if n),
        "overlap": overlap(list(grams.values())),
        "dead_attributes": int(scan.dead.sum()),
        "threshold": threshold,
    }, outcomes


def agreement(outcomes: Outcomes, classes: list[str]) -> dict[str, Any]:
    """Accuracy and fidelity, overall and per class. A measure over no images is None."""
    labels, predicted, interpreted = outcomes.labels, outcomes.predicted, outcomes.interpreted
    known, agree, right = labels >= 0, predicted == interpreted, predicted == labels
    per_class = {
        name: {
            "images": int((predicted == c).sum()),
            "fidelity": _share(agree[predicted == c]),
            "accuracy": _share(right[labels == c]),
            "interpreter_accuracy": _share(interpreted[labels == c] == c),
        }
        for c, name in enumerate(classes)
    }
    worst, worst_class = min((row["fidelity"], name) for name, row in per_class.items() if row["images"])
    return {
        "images": len(labels),
        "accuracy": _share(right[known]),
        "interpreter_accuracy": _share((interpreted == labels)[known]),
        "fidelity": _share(agree),
        "fidelity_interval": wilson_interval(int(agree.sum()), len(agree)),
        "fidelity_baseline": int(predicted.bincount().max()) / len(predicted),
        "worst_class": worst_class,
        "worst_class_fidelity": worst,
        "tree_fidelity": _share(outcomes.by_tree == predicted),
        "disagreements": int((~agree).sum()),
        "accuracy_when_agreeing": _share(right[known & agree]),
        "accuracy_when_disagreeing": _share(right[known & ~agree]),
        "per_class": per_class,
    }


def overlap(grams: list[Tensor]) -> float | None:
    """The mean, over attributes, of the largest cosine with another of the class's, from Gram matrices."""
    largest: list[float] = []
    for gram in grams:
        if gram.any():
            norms = gram.diagonal().sqrt().clamp_min(1e-30)
            largest += (gram / norms / norms[:, None]).fill_diagonal_(0).amax(1).tolist()
    return statistics.fmean(largest) if largest else None


def wilson_interval(hits: int, count: int) -> list[float]:
    """The 95% Wilson score interval of a share."""
    z = 1.959964
    middle = (hits + z * z / 2) / (count + z * z)
    half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return [max(middle - half, 0.0), min(middle + half, 1.0)]


def _share(hits: Tensor) -> float | None:
    return int(hits.sum()) / len(hits) if len(hits) else None
