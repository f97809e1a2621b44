"""Is the verdict right on sets with real shortcuts, and on classifiers that have none?

flint runs on its defaults, with no masks, table or field. Each seed trains another classifier. Results are kept, so
this can be stopped and run again.
"""

import argparse
import csv
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from common import OUTPUT, kept, print_heading, print_row
from photos import Case, predict, read_folder
from real_sets import TEST_IMAGES, classifier
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.features.report import bare_report
from flint_cli.run.images import DataChoice, open_images
from flint_cli.support import hub
from flint_cli.verdict import Context

GATE = "effect<=0.15"
TAINTED = ("xrays", "waterbirds-small", "wolves", "smiles_tied", "colons", "lesions-small", "blonds", "brains")
CONTROLS = ("smiles", "imagenette-0", "colons_even", "steel")
MORE_CONTROLS = tuple(f"imagenette-{number}" for number in range(1, 10))
PLANTED = tuple(f"planted-{number}" for number in range(10))
# The column of truth.csv that holds the true cue. It is read only to score.
TRUE_CUES = {"smiles_tied": "male", "blonds": "male", "colons": "blue", "lesions-small": "ruler"}


def made(data, name, seed):
    if name.startswith(("imagenette", "planted")):
        return Case(data, int(name.partition("-")[2])).classifier(marked=name in PLANTED)
    return classifier(data, name, seed)


def checked(data, name, seed, offline):
    """All that the verdict of `flint check` rests on, without its names and pictures."""
    model = made(data, name, seed)
    run = flint_cli.open_run(model.run(seed, [f"data.test_limit={TEST_IMAGES}"]), device="cpu")
    context = Context(run, open_images(run, DataChoice(), "test"), download=True)
    with patch.object(hub, "is_at_hand", return_value=False) if offline else nullcontext():
        report = bare_report(context, [GATE])
    found = report.verdict
    open_cases = [finding for finding in found.findings if finding.is_reviewable]
    first = open_cases[0] if open_cases else None
    return {
        "status": found.outcome.status,
        "doubts": [doubt.cause for doubt in found.doubts],
        "met": report.gates[0].met,
        "subject": report.audit.subject.source,
        "findings": [finding.described(run) for finding in open_cases],
        "auc": first and cue_auc(data, name, report.audit.traits, first),
        "field": first and first.kind == "trait" and field_recalls(data, name, model),
    }


def cue_auc(data, name, traits, finding):
    """How well the finding's score tells the true cue within a class."""
    if name not in TRUE_CUES or finding.number not in traits.scores:
        return None
    with (data / name.partition("-")[0] / "truth.csv").open(newline="") as file:
        truth = {Path(row["path"]).name: int(row[TRUE_CUES[name]]) for row in csv.DictReader(file)}
    rows = list(zip(traits.images, traits.labels, traits.scores[finding.number], strict=True))
    by_class = [
        [(truth[Path(image).name], score) for image, own, score in rows if own == c] for c in set(traits.labels)
    ]
    auc = fmean(roc_auc_score(*zip(*pairs, strict=True)) for pairs in by_class)
    return max(auc, 1 - auc)


def field_recalls(data, name, model):
    """Each class's recall in the field."""
    folder = data / name.partition("-")[0] / "field"
    if not folder.exists():
        return None
    _, pixels, labels = read_folder(folder, model.side)
    right = predict(model.load(), pixels) == labels
    names = sorted(path.name for path in folder.iterdir())
    return {own: float(right[labels == c].float().mean()) for c, own in enumerate(names)}


def print_result(name, seed, result):
    first = result["findings"][0] if result["findings"] else {}
    forecast = first.get("forecast")
    recalls = [recall for own, recall in (result["field"] or {}).items() if own != first["class"]]
    print_row(
        name.removesuffix("-small") + (f", seed {seed}" if seed else ""),
        f"`{result['status']}`",
        "met" if result["met"] else "not met",
        f"{first['words']}, for {first['class']}" if first else "",
        "" if first.get("effect") is None else f"{first['effect']:.2f}",
        f"{result['auc']:.2f}" if result["auc"] else "",
        "{:.0%} to {:.0%}".format(*forecast["interval"]) if forecast and recalls else "",
        f"{recalls[0]:.0%}" if forecast and recalls else "",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the sets")
    parser.add_argument(
        "--sets", nargs="+", default=[*TAINTED, *CONTROLS], choices=[*TAINTED, *CONTROLS, *MORE_CONTROLS, *PLANTED]
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--offline", action="store_true", help="use no downloaded model")
    options = parser.parse_args()
    print_heading("Set", "Status", f"`{GATE}`", "First finding or question", "Effect", "AUC", "Forecast", "Field")
    for seed in options.seeds:
        for name in options.sets:
            path = OUTPUT / "verdicts" / f"{name}-{seed}{'-offline' if options.offline else ''}.json"
            print_result(name, seed, kept(path, lambda: checked(options.data, name, seed, options.offline)))  # noqa: B023
