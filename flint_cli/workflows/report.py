"""Gather everything about a run for its HTML report."""

from pathlib import Path
from typing import Any

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.explain import interpret
from flint_cli.engine.metrics import Outcomes
from flint_cli.output.html import data_uri, render_page, sample_views
from flint_cli.output.pictures.heatmap import attribute_order, shade
from flint_cli.output.pictures.tiles import map_tile, tile
from flint_cli.output.summary import disagreement_accuracy, metric_rows
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_text
from flint_cli.support.progress import log
from flint_cli.workflows.audit import describe_findings, make_auditor
from flint_cli.workflows.evaluate import disagreements, shown_cases
from flint_cli.workflows.illustrations import example_samples
from flint_cli.workflows.measures import all_measures

# Beyond this many attributes, pictures and trials are fewer and smaller, to keep the file and the wait small.
MANY_ATTRIBUTES = 100
FAINTEST_CELL = 0.03
MAX_CELLS_PER_CLASS = 40
MAX_EXPLANATIONS = 12


def write_report(run: Run, choice: DataChoice, out: Path) -> Path:
    model, many = run.model, run.attribute_count > MANY_ATTRIBUTES
    metrics, warnings = run.metrics, list(run.metrics["warnings"])
    pairs, explanations, cases = [], [], []
    try:
        images, _ = open_images(run, choice, "test")
    except InputError as error:
        if choice.path:
            raise
        log.warning(f"{error} The report goes without the audit and test images.")
        warnings.append("The data were not at hand, so this report has no audit and no test images.")
    else:
        metrics, outcomes = all_measures(model, images, run.manifest, run.scan, run.tree, run.threshold)
        warnings = run.metrics["classifier_warnings"] + metrics["warnings"]
        if model.has_maps:
            pairs = describe_findings(run, make_auditor(run, images, 8 if many else None).findings())
        if run.recipe.thumbnails:
            explanations = _explanations(run, images, outcomes)
            cases = [
                case | {"picture": data_uri(tile(pixels)), "index": run.classes.index(case["predicted"])}
                for pixels, case in shown_cases(images, disagreements(run, images, outcomes))
            ]
    order = attribute_order(run.scan.relevance)
    classes = _classes(run, order, metrics)
    samples = example_samples(run, order, amplified=1 if many else 3)
    attributes = [_card(run, j, pairs) | {"samples": sample_views(samples[j], 96 if many else 144)} for j in order]
    page = render_page(
        "report.html",
        title=run.path.resolve().name,
        metrics=metrics,
        metric_rows=metric_rows(metrics),
        warnings=warnings,
        named=bool(run.names.by_attribute),
        classes=classes,
        attributes=attributes,
        explanations=explanations,
        disagreements=cases,
        disagreement_accuracy=disagreement_accuracy(metrics),
    )
    return write_text(out / "report.html", page)


def _classes(run: Run, order: list[int], metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Each class with its row of the heat map. Faint cells are left out: there can be millions."""
    place, classes = {j: at for at, j in enumerate(order)}, []
    for c, name in enumerate(run.classes):
        row = run.scan.relevance[c].nan_to_num(0)
        strongest = row.abs().argsort(descending=True, stable=True)[:MAX_CELLS_PER_CLASS]
        cells = [
            {
                "attribute": j,
                "at": place[j],
                "label": run.labels[j],
                "relevance": value,
                "relevant": value > run.threshold,
                "colour": shade(0.85 * value),
            }
            for j, value in zip(strongest.tolist(), row[strongest].tolist(), strict=True)
            if abs(value) >= FAINTEST_CELL
        ]
        predicted = bool(run.scan.samples[c])
        classes.append({"name": name, "cells": cells, "predicted": predicted, "figures": metrics["per_class"][name]})
    return classes


def _card(run: Run, j: int, pairs: list[dict[str, Any]]) -> dict[str, Any]:
    """An attribute's classes are those it is relevant to, and those it fires on in the audit."""
    audit = sorted((pair for pair in pairs if pair["attribute"] == j), key=lambda pair: -pair["share"])[:4]
    column = run.scan.relevance[:, j].nan_to_num(0)
    members = {*(column > run.threshold).nonzero()[:, 0].tolist(), *(run.classes.index(p["class"]) for p in audit)}
    classes = [
        {"index": c, "name": run.classes[c], "relevance": float(column[c]), "relevant": bool(column[c] > run.threshold)}
        for c in sorted(members, key=lambda c: -float(column[c]))
    ]
    return {
        "number": j,
        "label": run.labels[j],
        "dead": bool(run.scan.dead[j]),
        "classes": classes,
        "audit": audit,
    }


def _explanations(run: Run, images: ImageSet, outcomes: Outcomes) -> list[dict[str, Any]]:
    """A seeded image of each class, or of a seeded dozen of them."""
    first: dict[int, int] = {}
    for index in torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).tolist()[:5000]:
        first.setdefault(int(outcomes.predicted[index]), index)
    pixels = images.pixels(torch.tensor([index for _, index in sorted(list(first.items())[:MAX_EXPLANATIONS])]))
    return [
        {
            "index": found.predicted,
            "predicted": run.classes[found.predicted],
            "probability": found.probability,
            "interpreter_predicted": run.classes[found.interpreted],
            "agree": found.predicted == found.interpreted,
            "picture": data_uri(tile(image)),
            "parts": [
                {
                    "attribute": j,
                    "label": run.labels[j],
                    "relevance": float(found.relevance[j]),
                    "picture": None if found.maps is None else data_uri(map_tile(image, found.maps[j])),
                }
                for j in found.ranked(5)
                if found.relevance[j] > run.threshold
            ],
        }
        for image, found in zip(pixels, interpret(run.model, pixels), strict=True)
    ]
