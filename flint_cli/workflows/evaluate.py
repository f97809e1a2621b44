"""Measure a finished run, list its disagreements and check gates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.gates import Gate, check_metrics
from flint_cli.engine.metrics import Outcomes
from flint_cli.output.pictures.curves import conciseness_curve
from flint_cli.output.pictures.disagreements import contact_sheet
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.summary import METRIC_HEADINGS, markdown_summary, metric_rows
from flint_cli.run.images import DataChoice, has_lost_hold_out, open_images
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_csv, write_json, write_text
from flint_cli.workflows.measures import all_measures

SHOWN = 48
COLUMNS = ("image", "label", "predicted", "probability", "interpreter_predicted")
LOST_HOLD_OUT = "The data have changed, so the held-out images can no longer be told from those that were trained on."


def evaluate_run(
    run: Run, choice: DataChoice, requirements: Sequence[str], out: Path, deletion_images: int | None = None
) -> dict[str, Any]:
    gates = [Gate.parse(text) for text in requirements]
    for gate in gates:
        check_metrics(gate, run.metrics)  # An unknown name is refused before the work.
    images, _ = open_images(run, choice, "test")
    mixed = has_lost_hold_out(run, choice, images)
    if mixed and gates:
        raise InputError(f"{LOST_HOLD_OUT} Gate on other images, or train again.")
    metrics, outcomes = all_measures(
        run.model, images, run.manifest, run.scan, run.tree, run.threshold, deletion_images
    )
    metrics["warnings"] += [LOST_HOLD_OUT] * mixed
    result = {"run": str(run.path), **metrics, "gates": [check_metrics(gate, metrics) for gate in gates]}
    result["folder"] = str(out)
    cases = disagreements(run, images, outcomes)
    write_csv(out / "disagreements.csv", COLUMNS, ([case[key] for key in COLUMNS] for case in cases.values()))
    save_picture(out / "disagreements.png", contact_sheet(shown_cases(images, cases), metrics))
    save_picture(out / "conciseness.png", conciseness_curve(metrics["conciseness_curve"]))
    write_text(out / "evaluation.md", markdown_summary("flint evaluate", result, METRIC_HEADINGS, metric_rows(metrics)))
    write_json(out / "evaluation.json", result)
    return result


def disagreements(run: Run, images: ImageSet, outcomes: Outcomes) -> dict[int, dict[str, Any]]:
    """The images on which g and f differ, by index, those of which f is surest first."""
    indices = (outcomes.predicted != outcomes.interpreted).nonzero()[:, 0]
    return {
        i: {
            "image": images.samples.name(i),
            "label": run.class_name(int(outcomes.labels[i])),
            "predicted": run.classes[int(outcomes.predicted[i])],
            "probability": float(outcomes.probability[i]),
            "interpreter_predicted": run.classes[int(outcomes.interpreted[i])],
        }
        for i in indices[outcomes.probability[indices].argsort(descending=True, stable=True)].tolist()
    }


def shown_cases(images: ImageSet, cases: dict[int, dict[str, Any]]) -> list[tuple[Tensor, dict[str, Any]]]:
    return [(images.pixels(torch.tensor([i]))[0], cases[i]) for i in list(cases)[:SHOWN]]
