"""The measures of an interpreter, from one streaming pass over held-out images."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.deletion import deletion
from flint_cli.engine.pool import finite_or_named
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.run.manifest import Manifest
from flint_cli.run.measures import Agreement, ClassMeasures, Measures
from flint_cli.run.readout import Collector
from flint_cli.run.scan import Scan
from flint_cli.run.tree import Tree
from flint_cli.support.statistics import share, wilson_interval

CURVE = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Outcomes:
    """Per image (N,): the label, the classes of f, g and the tree, and f's probability for its class.

    That is NaN where the model's outputs are not finite, and such an image counts in no measure.
    """

    labels: Tensor
    predicted: Tensor
    interpreted: Tensor
    by_tree: Tensor
    probability: Tensor

    def finite(self) -> "Outcomes":
        return Outcomes(*(column[self.probability.isfinite()] for column in vars(self).values()))


def all_measures(
    model: Flint,
    images: ImageSet,
    manifest: Manifest,
    scan: Scan,
    tree: Tree,
    threshold: float,
    collector: Collector,
    deletion_images: int | None = None,
) -> tuple[Measures, Outcomes]:
    """Deletion costs four passes of f, so it takes a sample: by default 1,000 small images or 128 large."""
    measures, outcomes = measure(model, images, manifest.classes, scan, tree, threshold, collector)
    if deletion_images is None:
        deletion_images = 1000 if manifest.has_small_images else 128
    if deletion_images and model.has_maps:
        usable = outcomes.probability.isfinite().nonzero()[:, 0].numpy()
        sample = images.subset(usable[sample_indices(len(usable), deletion_images, 0)])
        measures = measures.model_copy(update=asdict(deletion(model, sample, manifest.data.appearance.colour, seed=0)))
    return measures, outcomes


@torch.no_grad()
def measure(
    model: Flint, images: ImageSet, classes: list[str], scan: Scan, tree: Tree, threshold: float, collector: Collector
) -> tuple[Measures, Outcomes]:
    """Every measure but deletion. `scan` gives the global relevance, which comes from the training images."""
    parts = relevant_attributes(scan.relevance, threshold)
    grams = {c: torch.zeros(len(js), len(js), dtype=torch.float64) for c, js in enumerate(parts) if len(js) > 1}
    columns = torch.zeros(3, len(images), dtype=torch.int64)
    probability = torch.full((len(images),), torch.nan)
    places = torch.full((len(images),), len(classes) + 5)
    counts = torch.zeros(1 + len(CURVE), dtype=torch.int64)
    error = 0.0
    for indices, pixels, reading in _finite_readings(model, images, collector):
        values = reading.attributes.values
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
        if (maps := reading.attributes.maps) is not None:
            for c in grams.keys() & set(chosen.tolist()):
                cells = maps[chosen == c][..., parts[c]].flatten(0, 2).cpu().double()
                grams[c] += cells.T @ cells
    outcomes = Outcomes(images.labels.cpu(), columns[0], columns[1], columns[2], probability)
    count = int(finite_or_named(probability.isfinite(), torch.arange(len(images)), images).sum())
    conciseness, *curve = (counts.double() / count).tolist()
    measures = Measures(
        **dict(agreement(outcomes.finite(), classes)),
        fidelity_top2=int((places < 2).sum()) / count,
        fidelity_top3=int((places < 3).sum()) / count,
        fidelity_top5=int((places < 5).sum()) / count,
        conciseness=conciseness,
        conciseness_curve=dict(zip(map(str, CURVE), curve, strict=True)),
        reconstruction_error=error / count,
        parts_per_class=statistics.median(len(js) for js, n in zip(parts, scan.samples, strict=True) if n),
        overlap=overlap(list(grams.values())),
        dead_attributes=int(scan.dead.sum()),
        threshold=threshold,
    )
    return measures, outcomes


def _finite_readings(model: Flint, images: ImageSet, collector: Collector) -> Iterator[tuple[Tensor, Tensor, Reading]]:
    """Indices (n,), pixels (n, C, H, W) and reading of the images for which the model gives numbers."""
    for indices, pixels in images.batches("Evaluating"):
        reading = model(pixels)
        collector.add(indices, reading)
        usable = reading.is_finite
        if usable.all():
            yield indices, pixels, reading
        elif usable.any():
            yield indices[usable.cpu()], pixels[usable], model(pixels[usable])


def agreement(outcomes: Outcomes, classes: list[str]) -> Agreement:
    labels = outcomes.labels
    predicted = outcomes.predicted
    known = labels >= 0
    agree = predicted == outcomes.interpreted
    right = predicted == labels
    interpreter_right = outcomes.interpreted == labels
    per_class = {
        name: ClassMeasures(
            images=int((predicted == c).sum()),
            fidelity=share(agree[predicted == c]),
            accuracy=share(right[labels == c]),
            interpreter_accuracy=share(interpreter_right[labels == c]),
            labelled_images=int((labels == c).sum()),
        )
        for c, name in enumerate(classes)
    }
    worst, worst_class = min((row.fidelity, name) for name, row in per_class.items() if row.fidelity is not None)
    return Agreement(
        images=len(labels),
        accuracy=share(right[known]),
        interpreter_accuracy=share(interpreter_right[known]),
        fidelity=int(agree.sum()) / len(labels),
        fidelity_interval=wilson_interval(int(agree.sum()), len(labels)),
        fidelity_baseline=int(predicted.bincount().max()) / len(labels),
        worst_class=worst_class,
        worst_class_fidelity=worst,
        tree_fidelity=int((outcomes.by_tree == predicted).sum()) / len(labels),
        disagreements=int((~agree).sum()),
        accuracy_when_agreeing=share(right[known & agree]),
        accuracy_when_disagreeing=share(right[known & ~agree]),
        per_class=per_class,
    )


def overlap(grams: list[Tensor]) -> float | None:
    """The mean, over attributes, of the largest cosine with another of the class's, from Gram matrices (n, n)."""
    largest: list[float] = []
    for gram in grams:
        if gram.any():
            norms = gram.diagonal().sqrt().clamp_min(1e-30)
            largest += (gram / norms / norms[:, None]).fill_diagonal_(0).amax(1).tolist()
    return statistics.fmean(largest) if largest else None
