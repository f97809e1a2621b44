"""The measures of a classifier and its interpreter, from one streaming pass over held-out images."""

import statistics
from collections import defaultdict
from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import Field
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

from flint_cli.classifiers.tasks import Task
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.features.evaluate.faithfulness import deletion, removal
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.run.manifest import Manifest
from flint_cli.run.measures import Agreement, ClassMeasures, Measures
from flint_cli.run.predictions import Collector, Predictions, check_finite, joined
from flint_cli.run.scan import Scan
from flint_cli.run.tree import Tree
from flint_cli.support.files import Json
from flint_cli.support.records import Record
from flint_cli.support.statistics import group_count, groups_at, share, wilson_interval

CURVE = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# Enough for 50,000 images of 1,000 classes. Of more, a sample is ranked.
MOST_SCORES = 50_000_000


def all_measures(
    model: Flint,
    images: ImageSet,
    manifest: Manifest,
    scan: Scan,
    tree: Tree,
    threshold: float,
    collector: Collector,
    deletion_images: int | None = None,
) -> tuple[Measures, Predictions]:
    """The measures, and the `answers_only` of every image. `scan` and `tree` come from the training images."""
    parts = relevant_attributes(scan.relevance, threshold)
    is_ranked = torch.zeros(len(images), dtype=torch.bool)
    is_ranked[sample_indices(len(images), MOST_SCORES // len(parts), 0)] = True

    @torch.no_grad()
    def read(indices: Tensor, pixels: Tensor) -> tuple[Predictions, dict[str, Tensor], dict[int, Tensor]]:
        """The batch's predictions, its other figures with a row for each image, and each class's Gram matrix."""
        reading = model(pixels)
        check_finite(reading.is_finite, indices, images)
        found = Predictions.of(indices, images.targets[indices], reading)
        values = reading.attributes.values
        logits, scores = reading.logits.cpu(), reading.scores.cpu()
        strength = local_relevance(contributions(values, model.head, reading.scores.argmax(1))).abs().cpu()
        rebuilt = F.interpolate(model.decoder(values).clamp(0, 1), pixels.shape[2:], mode="bilinear")
        figures = {
            "logits": logits[is_ranked[indices]],
            "scores": scores[is_ranked[indices]],
            "place": (scores.argsort(dim=1, descending=True, stable=True) == logits.argmax(1)[:, None]).int().argmax(1),
            "relevant": (strength[..., None] > torch.tensor([threshold, *CURVE])).sum(1),
            "error": F.mse_loss(rebuilt, pixels, reduction="none").mean((1, 2, 3)).cpu(),
            "by_tree": tree.predict(found.activations),
        }
        return found, figures, _grams(reading.attributes.maps, found.interpretations(len(parts)), parts)

    answers, batches = [], []
    grams: dict[int, Tensor] = defaultdict(lambda: torch.zeros(()))
    for part, figures, products in images.mapped(read, "Evaluating"):
        collector.add(part)
        answers.append(answers_only(part))
        batches.append(figures)
        grams |= {c: grams[c] + gram for c, gram in products.items()}
    found = joined(answers)
    table = {key: torch.cat([batch.pop(key) for batch in batches]) for key in list(batches[0])}
    ranked = rankings(model.predictor.task, found[is_ranked], table["logits"], table["scores"])
    conciseness, *curve = table["relevant"].double().mean(0).tolist()
    measures = {
        **dict(agreement(found, table["by_tree"], manifest.classes, ranked, images.groups)),
        **{f"fidelity_top{top}": share(table["place"] < top) for top in (2, 3, 5)},
        "auc": _mean(ranked, "auc"),
        "map": _mean(ranked, "average_precision"),
        "score_correlation": _mean(ranked, "correlation"),
        "conciseness": conciseness,
        "conciseness_curve": dict(zip(map(str, CURVE), curve, strict=True)),
        "reconstruction_error": float(table["error"].double().mean()),
        "parts_per_class": statistics.median([len(js) for js, n in zip(parts, scan.samples, strict=True) if n] or [0]),
        "overlap": overlap(list(grams.values())),
        "dead_attributes": int(scan.dead.sum()),
        "threshold": threshold,
    }
    count = usual_deletion_images(manifest) if deletion_images is None else deletion_images
    if count and model.has_maps:
        sample = images.subset(sample_indices(len(images), count, 0))
        fill = manifest.data.appearance.fill
        measures |= deletion(model, sample, fill) | removal(model, sample, fill, threshold)
    return Measures(**measures), found


def usual_deletion_images(manifest: Manifest) -> int:
    """Deletion and removal cost eight passes of f, so they take a sample."""
    return 600 if manifest.has_small_images else 80


def answers_only(found: Predictions) -> Predictions:
    """Without the attributes, so that any number of images fit in memory."""
    nothing = torch.empty(len(found), 0)
    return replace(found, activations=nothing, winners=nothing, strengths=nothing)


def agreement(
    found: Predictions, by_tree: Tensor, classes: list[str], ranked: list[Json], groups: Tensor | None = None
) -> Agreement:
    """`by_tree` (N,) and `groups` (N,) are the images'. `ranked` has what a class's answers alone do not give."""
    cases = found.cases()
    known = cases.labels >= 0
    right = cases.predicted == cases.labels
    interpreter_right = cases.interpreted == cases.labels
    is_echoed = cases.predicted == cases.interpreted
    # A class need not be an image's foremost to be explained.
    given = cases if len(cases) else found
    per_class = {}
    for c, name in enumerate(classes):
        is_member, is_given = cases.labels == c, given.predicted == c
        labels = found.about(c).labels
        is_negative = (labels >= 0) & (labels != c)
        per_class[name] = ClassMeasures(
            images=int(is_given.sum()),
            fidelity=share(given.interpreted[is_given] == c),
            accuracy=share(right[is_member]),
            precision=share(right[known & (cases.predicted == c)]),
            interpreter_accuracy=share(interpreter_right[is_member]),
            labelled_images=int(is_member.sum()),
            auc=ranked[c]["auc"],
            average_precision=ranked[c]["average_precision"],
            groups=group_count(groups_at(groups, cases.indices), is_member),
            predicted_groups=group_count(groups_at(groups, given.indices), is_given),
            negatives=group_count(groups, is_negative) or int(is_negative.sum()),
        )
    fidelities = [(row.fidelity, name) for name, row in per_class.items() if row.fidelity is not None]
    worst, worst_class = min(fidelities, default=(0.0, classes[0]))
    agreeing = int((found.predicted == found.interpreted).sum())
    return Agreement(
        images=len(found),
        accuracy=share(right[known]),
        interpreter_accuracy=share(interpreter_right[known]),
        fidelity=agreeing / len(found),
        fidelity_interval=wilson_interval(agreeing, len(found), group_count(groups)),
        fidelity_baseline=int(found.predicted.bincount().max()) / len(found),
        worst_class=worst_class,
        worst_class_fidelity=worst,
        tree_fidelity=int((by_tree == found.predicted).sum()) / len(found),
        disagreements=len(found) - agreeing,
        accuracy_when_agreeing=share(right[known & is_echoed]),
        accuracy_when_disagreeing=share(right[known & ~is_echoed]),
        per_class=per_class,
        groups=group_count(groups),
    )


def rankings(task: Task, found: Predictions, logits: Tensor, echoes: Tensor) -> list[Json]:
    """Each class's measures from f's `logits` and g's `echoes` (N, C). One is None without the images that it needs."""
    # In single precision, the probabilities of a confident model all round to 1 and tie.
    scores = torch.cat([task.log_chances(part.double()).float().nan_to_num() for part in logits.split(1000)])
    if task.has_one_answer:  # A softmax ignores what all logits share.
        logits, echoes = (one - one.mean(1, keepdim=True) for one in (logits, echoes))
    ranked = []
    for c in range(logits.shape[1]):
        labels = found.about(c).labels
        truth, score = (labels == c)[labels >= 0].numpy(), scores[labels >= 0, c].numpy()
        f, g = (one - one.mean() for one in (logits[:, c].double(), echoes[:, c].double()))
        correlation = f @ g / (f.norm() * g.norm())
        ranked.append(
            {
                "auc": float(roc_auc_score(truth, score)) if truth.any() and not truth.all() else None,
                "average_precision": float(average_precision_score(truth, score)) if truth.any() else None,
                "correlation": float(correlation) if correlation.isfinite() else None,
            }
        )
    return ranked


def _mean(ranked: list[Json], key: str) -> float | None:
    known = [row[key] for row in ranked if row[key] is not None]
    return statistics.fmean(known) if known else None


def _grams(maps: Tensor | None, said: Tensor, parts: list[list[int]]) -> dict[int, Tensor]:
    """The products (n, n) of the `maps` (N, h, w, J) of a class's `parts`, on the images `said` (N, C) to have it."""
    grams = {}
    for c in said.any(0).nonzero()[:, 0].tolist():
        if maps is not None and len(parts[c]) > 1:
            cells = maps[said[:, c]][..., parts[c]].flatten(0, 2).cpu().double()
            grams[c] = cells.T @ cells
    return grams


def overlap(grams: list[Tensor]) -> float | None:
    """The mean, over attributes, of the largest cosine with another of the class's, from Gram matrices (n, n)."""
    largest: list[float] = []
    for gram in grams:
        if gram.any():
            norms = gram.diagonal().sqrt().clamp_min(1e-30)
            largest += (gram / norms / norms[:, None]).fill_diagonal_(0).amax(1).tolist()
    return statistics.fmean(largest) if largest else None


class GroupMeasures(Record):
    """Over a group's `images` that have a label."""

    images: int
    accuracy: float | None
    interval: list[float] | None
    groups: int | None = Field(None, exclude=True)


class Groups(Record):
    worst_group: str | None
    worst_group_accuracy: float | None
    per_group: dict[str, GroupMeasures]


def measure_groups(
    groups: list[str | None] | None, labels: Tensor, predicted: Tensor, units: Tensor | None = None
) -> Groups | None:
    """From each image's group, if it has one, its label (N,) and f's class (N,). Intervals count the `units` (N,)."""
    if not groups:
        return None
    per_group = {}
    for name in sorted({group for group in groups if group is not None}):
        members = torch.tensor([group == name for group in groups]) & (labels >= 0)
        right = (predicted == labels)[members]
        count = group_count(units, members)
        interval = wilson_interval(int(right.sum()), len(right), count) if len(right) else None
        per_group[name] = GroupMeasures(images=len(right), accuracy=share(right), interval=interval, groups=count)
    measured = [(row.accuracy, name) for name, row in per_group.items() if row.accuracy is not None]
    accuracy, worst = min(measured, default=(None, None))
    return Groups(worst_group=worst, worst_group_accuracy=accuracy, per_group=per_group)
