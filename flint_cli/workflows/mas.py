"""Maximum activating samples, and their AM+PI pictures, as one sheet per class."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from flint_cli.config.ampi import Ampi
from flint_cli.interpreter.relevance import relevant_attributes
from flint_cli.output.pictures.attributes import Sample, class_sheet
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.run.scan import Scan, read_images, scan
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.files import file_stem, write_csv
from flint_cli.support.progress import log, track
from flint_cli.workflows.illustrations import make_samples


def write_mas(
    run: Run,
    choice: DataChoice,
    classes: Sequence[str],
    attributes: Sequence[int],
    top: int,
    ampi: Ampi | None,
    out: Path,
) -> dict[str, Any]:
    for name in classes:
        if name not in run.classes:
            raise InputError(f"--class {name}: the run has no such class. {suggestion(name, run.classes)}")
    for attribute in attributes:
        run.check_attribute(attribute)
    images, own = open_images(run, choice, "train")
    found = run.scan
    if not own or top > found.top_images.shape[2]:
        found = scan(read_images(run.model, images, "Finding samples"), run.model.head, images.labels, top)
    chosen = _choose_pairs(found, run.threshold, [run.classes.index(name) for name in classes], attributes)
    pairs: list[dict[str, Any]] = []
    command = "ampi" if ampi else "mas"
    for c, js in track(chosen.items(), "Drawing classes", len(chosen)):
        indices = {j: found.mas(c, j, top) for j in js}
        flat = [(index, j) for j in js for index in indices[j]]
        pixels = images.pixels(torch.tensor([index for index, _ in flat])) if flat else torch.empty(0)
        made = iter(make_samples(run, pixels, [j for _, j in flat], ampi))
        rows = {j: list(islice(made, len(indices[j]))) for j in js}
        stem = file_stem(run.classes[c]) + ("." + "-".join(map(str, js[:12])) if attributes else "")
        sheet = class_sheet(run.classes[c], [(run.labels[j], found.value(c, j), rows[j]) for j in js])
        path = save_picture(out / f"{command}-{stem}.png", sheet)
        pairs += [
            {
                "class": run.classes[c],
                "attribute": j,
                "name": run.names.get(j),
                "relevance": found.value(c, j),
                "picture": str(path),
                "samples": [_entry(images.samples.name(i), s) for i, s in zip(indices[j], rows[j], strict=True)],
            }
            for j in js
        ]
    table = [
        (pair["class"], pair["attribute"], pair["name"], rank, *sample.values())
        for pair in pairs
        for rank, sample in enumerate(pair["samples"], 1)
    ]
    header = ["class", "attribute", "name", "rank", "image", "activation"] + ["before", "after", "failed"] * bool(ampi)
    csv = write_csv(out / f"{command}.csv", header, table)
    if failed := sum(sample.get("failed", False) for pair in pairs for sample in pair["samples"]):
        log.warning(f"AM+PI did not excite the attribute in {failed} of {len(table)} pictures; they are marked.")
    return {"run": str(run.path), "folder": str(out), "csv": str(csv), "pairs": pairs}


def _choose_pairs(found: Scan, threshold: float, classes: list[int], attributes: Sequence[int]) -> dict[int, list[int]]:
    """Attributes by class: those asked for, filled in with the relevant ones."""
    relevant = relevant_attributes(found.relevance, threshold)
    attributes = list(dict.fromkeys(attributes))
    if not attributes:
        return {c: relevant[c] for c in classes or range(len(relevant)) if relevant[c] or classes}
    if classes:
        return dict.fromkeys(classes, attributes)
    chosen: dict[int, list[int]] = {}
    for j in attributes:
        # An attribute that is relevant nowhere is shown in the class where it is strongest.
        for c in [c for c, js in enumerate(relevant) if j in js] or [int(found.top_values[:, j, 0].argmax())]:
            chosen.setdefault(c, []).append(j)
    return chosen


def _entry(image: str, sample: Sample) -> dict[str, Any]:
    entry = {"image": image, "activation": sample.activation}
    result = sample.amplified
    return entry | ({"before": result.before, "after": result.after, "failed": result.failed} if result else {})
