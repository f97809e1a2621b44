"""The end of the page: sample explanations, disagreements, and what was checked."""

import flint_cli
from flint_cli.config.recipe_files import typed_settings
from flint_cli.features.report.album import Album
from flint_cli.features.report.contents import Report
from flint_cli.output.plain_words import counted, quoted
from flint_cli.run.images import own_split
from flint_cli.support.files import Json

MOST_PARTS = 3
SPLITS = {"test": "the run's test images", "train": "the run's training images", None: "given with --data"}


def explained_images(report: Report) -> list[Json]:
    run = report.run
    album = Album(128, 1)
    cards = []
    for pixels, label, found in report.evaluation.samples() if report.evaluation else []:
        parts = [
            (j, float(found.relevance[j]), None if found.maps is None else album.add(pixels, found.maps[j]))
            for j in found.ranked(MOST_PARTS)
            if found.relevance[j] > run.threshold
        ]
        name = quoted(run.classes[found.predicted])
        title = f"Called {name}, {min(found.probability, 0.99):.0%} sure"
        if not run.task.has_one_answer and found.probability <= 0.5:
            title = f"Called nothing; the nearest is {name}, at {found.probability:.0%}"
        if label >= 0:
            title += ": right" if label == found.predicted else f": wrong, it is {run.classes[label]}"
        says = f"{run.classes[found.interpreted]} ({found.interpreter_probability:.0%})"
        doubt = None if found.agree else f"The interpreter says {says}, so this does not explain the classifier."
        classes = [found.predicted, label]
        cards.append({"title": title, "doubt": doubt, "picture": album.add(pixels), "parts": parts, "classes": classes})
    return cards


def disagreement_tiles(report: Report) -> list[tuple[str, dict[str, str], list[int]]]:
    """Each has its picture, what each source calls it, and those classes."""
    album = Album(128, 1)
    shown = report.evaluation.shown_disagreements() if report.evaluation else ()
    return [(album.add(pixels), names, list(map(report.run.answers.index, names.values()))) for pixels, names in shown]


def what_was_checked(report: Report) -> list[tuple[str, str]]:
    run = report.run
    split = own_split(run, report.images) if report.images else "test"
    digest = report.images.fingerprint if report.images else run.manifest.data.fingerprints["test"]
    rows = [
        ("Run", str(run.path)),
        ("Weights", f"digest {run.weights_digest[:12]}"),
        ("Images", f"{report.measures.images:,}, {SPLITS[split]}; digest {digest[:12]}"),
    ]
    if (data := run.manifest.data).fitted:
        rows.append(("Interpreter", f"Fitted to {data.fitted:,} of the {data.images['train']:,} training images"))
    rows.append(("Input", run.preprocessing.describe()))
    if found := run.manifest.found:
        rows.append(("Found on the images", f"These settings suit the model clearly better: {typed_settings(found)}"))
    if thresholds := run.manifest.model.scores.thresholds:
        limits = ", ".join(f"{run.classes[c]} over a probability of {limit:g}" for c, limit in thresholds.items())
        rows.append(("Thresholds", f"It answers {limits}. How sure it is of an answer is counted from there."))
    if audit := report.audit:
        outcomes = (
            f"{len(audit.shortcuts):,} showed a shortcut, {len(audit.undecided):,} were undecided, "
            f"{len(audit.cleared):,} showed no effect, and {len(audit.unmeasured):,} were not measured"
        )
        rows.append(("Audit", f"Of {counted(len(audit.tested), 'experiment')}, {outcomes}. flint audit lists them."))
    return [*rows, ("Version", f"flint {flint_cli.__version__}")]
