"""Local interpretations of image files, in batches and in input order."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from flint_cli.data.folders import image_files
from flint_cli.data.images import plain_image
from flint_cli.data.imageset import ahead, inference_batch, to_float
from flint_cli.engine.explain import Interpretation, interpret
from flint_cli.interpreter.regions import peak
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.pictures.explanation import Evidence, explanation_picture
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import atomic, file_stem
from flint_cli.workflows.illustrations import make_samples

ImageInput = str | Path | Image.Image
MAX_DRAWN = 12
# Below this share of its largest value on the training images, an attribute's map shows only noise.
SILENT_BELOW = 0.01


@dataclass(frozen=True)
class ExplainOptions:
    out: Path
    top: int | None = 3
    pictures: bool = True
    maps: bool = False
    invert: bool = False


@dataclass(frozen=True)
class Opened:
    """A decoded input: its upright size, the model's uint8 pixels (H, W, C), and the image if it is to be drawn."""

    name: str
    stem: str
    size: tuple[int, int]
    pixels: np.ndarray
    image: Image.Image | None


def explain_images(run: Run, inputs: Sequence[ImageInput], options: ExplainOptions) -> Iterator[dict[str, Any]]:
    """One record per image; folders stand for the images in them. A bad file gives `image` and `error`."""
    if options.maps and not run.model.has_maps:
        raise InputError("--maps needs a run with interpreter.kind: maps; this one is dense.")
    opened = ahead(lambda item: _open(run, item, options), _expand(inputs))
    # Pictures keep each original in memory, and take far longer than a forward pass anyway.
    size = 4 if options.pictures else inference_batch(run.preprocessing, run.device)
    while batch := list(islice(opened, size)):
        good = [item for item in batch if isinstance(item, Opened)]
        records = iter(_explain_batch(run, good, options) if good else ())
        yield from (next(records) if isinstance(item, Opened) else item for item in batch)


def _explain_batch(run: Run, batch: list[Opened], options: ExplainOptions) -> Iterator[dict[str, Any]]:
    pixels = to_float(torch.from_numpy(np.stack([item.pixels for item in batch])).to(run.device))
    warnings = run.manifest.data.appearance.warnings(pixels, options.invert)
    for item, image, warning, found in zip(batch, pixels, warnings, interpret(run.model, pixels), strict=True):
        if not (found.values.isfinite().all() and math.isfinite(found.probability)):
            yield _fault(item.name, f"The model's outputs for {item.name} are not finite.")
            continue
        record = describe(run, item.name, item.size, found, options.top)
        record["warnings"] += [warning] if warning else []
        if item.image:
            record["picture"] = str(
                save_picture(options.out / f"{item.stem}.png", draw(run, record, item.image, image))
            )
        if options.maps and found.maps is not None:
            with atomic(path := options.out / f"{item.stem}.npy") as file:
                np.save(file, found.maps.contiguous().numpy())
            record["maps"] = str(path)
        yield record


def describe(run: Run, name: str, size: tuple[int, int], found: Interpretation, top: int | None) -> dict[str, Any]:
    """The JSON record of one image of `size` (width, height)."""
    left, upper, right, lower = box = run.preprocessing.box(*size)
    values, attributes = found.values.tolist(), []
    for j in found.ranked(top):
        point = None
        if found.maps is not None and values[j] > 0:
            x, y = peak(found.maps[j])
            point = [int(left + x * (right - left)), int(upper + y * (lower - upper))]
        attributes.append(
            {
                "attribute": j,
                "name": run.names.get(j),
                "activation": values[j],
                "weight": float(found.weights[j]),
                "contribution": float(found.contributions[j]),
                "relevance": float(found.relevance[j]),
                "peak": point,
                "dead": bool(run.scan.dead[j]),
            }
        )
    tree, nodes = run.tree, run.tree.path(values)
    steps = [(tree.attribute[node], tree.threshold[node]) for node in nodes[:-1]]
    return {
        "image": name,
        "agree": found.predicted == found.interpreted,
        "predicted": run.classes[found.predicted],
        "probability": found.probability,
        "interpreter_predicted": run.classes[found.interpreted],
        "interpreter_probability": found.interpreter_probability,
        "attributes": attributes,
        "tree": {
            "predicted": run.classes[tree.predicted[nodes[-1]]],
            "path": [
                {
                    "attribute": j,
                    "name": run.names.get(j),
                    "activation": values[j],
                    "threshold": limit,
                    "above": values[j] > limit,
                }
                for j, limit in steps
            ],
        },
        "box": [round(edge, 2) for edge in box],
        "warnings": [] if any(values) else ["No attribute fires on this image, so there is nothing to explain."],
        "picture": None,
    }


def draw(run: Run, record: dict[str, Any], original: Image.Image, pixels: Tensor) -> Image.Image:
    """The picture for a record, given the model's `pixels` (C, H, W)."""
    entries = record["attributes"][:MAX_DRAWN]
    firing = [
        entry["attribute"]
        for entry in entries
        if not entry["dead"] and entry["activation"] > SILENT_BELOW * run.scan.peaks[entry["attribute"]]
    ]
    made = make_samples(run, pixels.expand(len(firing), -1, -1, -1), firing, run.recipe.ampi)
    samples = dict(zip(firing, made, strict=True))
    evidence = []
    for entry in entries:
        j = entry["attribute"]
        examples = run.examples.of(j) if run.examples else []
        evidence.append(Evidence(run.labels[j], entry["relevance"], samples.get(j), examples, entry["dead"]))
    return explanation_picture(record, original, run.preprocessing.box(*original.size), evidence, run.threshold)


def _expand(inputs: Sequence[ImageInput]) -> Iterator[ImageInput | dict[str, Any]]:
    for item in inputs:
        try:
            if isinstance(item, Image.Image) or not Path(item).is_dir():
                yield item
            elif files := list(image_files(Path(item))):
                yield from files
            else:
                yield _fault(item, f"{item} is a folder with no images.")
        except OSError as error:
            yield _fault(item, f"{item} cannot be read: {error.strerror}.")


def _fault(item: ImageInput, message: str) -> dict[str, Any]:
    return {"image": str(item), "error": message}


def _open(run: Run, item: ImageInput | dict[str, Any], options: ExplainOptions) -> Opened | dict[str, Any]:
    if isinstance(item, dict):
        return item
    steps = run.preprocessing
    if isinstance(item, Image.Image):
        image = plain_image(item, steps.range, steps.background)
        name, stem = "image", file_stem("image", hashlib.sha256(image.tobytes()).hexdigest())
    else:
        name, path = str(item), Path(item)
        try:
            image = steps.open(path)
        except InputError as error:
            return _fault(item, str(error))
        stem = file_stem(path.stem, str(path.absolute()))
    image = ImageOps.invert(image) if options.invert else image
    return Opened(name, stem, image.size, steps.pixels(image), image if options.pictures else None)
