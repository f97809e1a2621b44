"""Global relevance as CSV files and a heat map."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.pictures.heatmap import heat_map
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.run.scan import read_images, scan
from flint_cli.support.files import write_csv

SAMPLE_COLUMNS = (
    "image",
    "label",
    "predicted",
    "interpreter_predicted",
    "attribute",
    "name",
    "activation",
    "relevance",
)


def write_relevance(run: Run, choice: DataChoice, threshold: float, per_sample: bool, out: Path) -> dict[str, Any]:
    found, files = run.scan, {}
    if per_sample or not choice.is_training_set:
        images, own = open_images(run, choice, "train")
        if not own:
            found = scan(read_images(run.model, images, "Finding relevance"), run.model.head, images.labels, 1)
        if per_sample:
            files["samples"] = write_csv(out / "samples.csv", SAMPLE_COLUMNS, _sample_rows(run, images))
    counts = found.samples.tolist()
    rows = (
        (name, j, None if math.isnan(value) else value, counts[c])
        for c, name in enumerate(run.classes)
        for j, value in enumerate(found.relevance[c].tolist())
    )
    files["csv"] = write_csv(out / "global.csv", ("class", "attribute", "relevance", "samples"), rows)
    picture = heat_map(found.relevance, run.classes, run.labels, threshold, run.scan.dead)
    files["picture"] = save_picture(out / "global.png", picture)
    pairs = [
        {
            "class": run.classes[c],
            "attribute": j,
            "name": run.names.get(j),
            "relevance": float(found.relevance[c, j]),
            "samples": counts[c],
        }
        for c, attributes in enumerate(relevant_attributes(found.relevance, threshold))
        for j in attributes
    ]
    return {
        "run": str(run.path),
        "threshold": threshold,
        "pairs": pairs,
        "never_predicted": [name for name, count in zip(run.classes, counts, strict=True) if not count],
        "dead": run.scan.dead.nonzero()[:, 0].tolist(),
    } | {key: str(path) for key, path in files.items()}


def _sample_rows(run: Run, images: ImageSet) -> Iterator[tuple[Any, ...]]:
    for indices, reading in read_images(run.model, images, "Writing samples"):
        values, chosen = reading.attributes.values, reading.scores.argmax(1)
        relevance = local_relevance(contributions(values, run.model.head, chosen))
        columns = (indices, images.labels[indices], reading.logits.argmax(1), chosen, values, relevance)
        for index, label, f_class, g_class, activations, shares in zip(*(c.tolist() for c in columns), strict=True):
            start = images.samples.name(index), run.class_name(label), run.classes[f_class], run.classes[g_class]
            yield from (
                (*start, j, run.names.get(j), *pair) for j, pair in enumerate(zip(activations, shares, strict=True))
            )
