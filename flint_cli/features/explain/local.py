"""Local interpretations of images, in batches and in input order."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from flint_cli.classifiers.tasks import Found
from flint_cli.data.imageset import inference_batch, to_float
from flint_cli.data.inputs import ImageInput, Opened, open_inputs
from flint_cli.features.explain.explanation import ExplainOptions, Explanation
from flint_cli.features.explain.tracing import Tracer
from flint_cli.interpreter.local import interpret
from flint_cli.interpreter.regions import enlarge
from flint_cli.output.base import DictOutput, Output
from flint_cli.output.pictures.drawing import column
from flint_cli.output.pictures.rendering import rendered
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

INLINE_PICTURES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Unexplained(DictOutput):
    image: str
    error: str

    has_ledger = False  # There is one result for each image.

    def to_dict(self) -> Json:
        return {"image": self.image, "error": self.error}

    def rows(self) -> list[Json]:
        return [self.to_dict()]

    def write(self, folder: Path) -> Json:
        return {}


class Explanations(list[Explanation | Unexplained], Output):
    """A list with a result for each image."""

    def to_dict(self) -> Json:
        return {"images": [result.to_dict() for result in self]}

    def rows(self) -> list[Json]:
        return [row for result in self for row in result.rows()]

    def picture(self) -> Image.Image | None:
        """The first few images' pictures."""
        pictures = [picture for result in self[:INLINE_PICTURES] if (picture := result.picture())]
        return rendered(column(pictures)) if pictures else None

    def save(self, folder: str | Path, force: bool = False) -> Json:
        return {"images": [result.save(folder, force) for result in self]}


def explain_each(
    run: Run, groups: Iterable[Iterable[ImageInput]], options: ExplainOptions, out: str | Path | None, force: bool
) -> Iterator[Explanation | Unexplained]:
    """Save and yield each result as soon as it is ready, so that a pipe need not wait for the next group of images."""
    if options.maps and not run.model.has_maps:
        raise InputError("--maps needs a run with interpreter.kind: maps; this one is dense.")
    if options.of_class is not None and run.task.has_one_answer:
        raise InputError("--class is for a model with several answers. To ask why not a class, use --against.")
    if options.object is not None and (options.of_class is not None or not run.task.locates):
        raise InputError("--object picks one of a detector's or a segmenter's objects, without --class.")
    if options.against is not None:
        run.class_index(options.against, "--against")
        run.require_one_answer("--against")
    tracer = Tracer(run)
    size = inference_batch(run.preprocessing, run.device, run.recipe.data.inference_batch)
    # Pictures take far longer than a forward pass, so small batches bring the first answer sooner.
    size = min(size, 4) if options.pictures else size
    for images in groups:
        opened = open_inputs(images, run.preprocessing, options.invert, options.pictures)
        while batch := list(islice(opened, size)):
            results = _explained(tracer, options, [item for item in batch if isinstance(item, Opened)])
            for item in batch:
                result = next(results) if isinstance(item, Opened) else Unexplained(item.image, item.error)
                if isinstance(result, Explanation):
                    result.deliver(out, "explain", force)
                yield result


def _explained(tracer: Tracer, options: ExplainOptions, batch: list[Opened]) -> Iterator[Explanation | Unexplained]:
    run = tracer.run
    pixels = to_float(torch.from_numpy(np.stack([item.pixels for item in batch])).to(run.device))
    oddities = run.manifest.data.appearance.warnings(pixels, options.invert, [item.is_colour for item in batch])
    located = run.model.predictor.find(pixels)
    interpreted = interpret(run.model, pixels, *_picked(run, options, located))
    for item, image, oddity, found, objects in zip(batch, pixels, oddities, interpreted, located, strict=True):
        warnings = [] if found.values.any() else ["No attribute fires on this image, so there is nothing to explain."]
        warnings += [oddity] if oddity else []
        if not run.manifest.data.source and not item.is_input:
            took = run.preprocessing.describe()
            warnings.append(f"This was fitted to tensors, whose transform it cannot know. It took: {took}.")
        if options.object is not None and options.object > len(objects):
            yield Unexplained(item.name, f"{item.name} has no object {options.object}: the model finds {len(objects)}.")
        elif not (found.values.isfinite().all() and math.isfinite(found.probability)):
            yield Unexplained(item.name, f"The model's outputs for {item.name} are not finite.")
        else:
            yield Explanation(tracer, options, item, image, found, objects, warnings)


def _picked(run: Run, options: ExplainOptions, located: list[list[Found]]) -> tuple[Tensor | None, Tensor | None]:
    """The class (N,) to explain in each image, and where its attributes count (N, 1, H, W)."""
    if options.of_class is not None:
        return torch.full((len(located),), run.class_index(options.of_class, "--class")), None
    if options.object is None:
        return None, None
    height, width = run.preprocessing.size
    classes = torch.zeros(len(located), dtype=torch.long)
    within = torch.zeros(len(located), 1, height, width)
    for row, objects in enumerate(located):
        for one in objects[options.object - 1 : options.object]:
            left, top, right, bottom = (torch.tensor(one.box).clamp(0, 1) * torch.tensor([width, height] * 2)).int()
            classes[row] = one.output
            within[row, :, top : bottom + 1, left : right + 1] = 1
            if one.mask is not None:
                within[row] = enlarge(one.mask[None].float(), (height, width))[0]
    return classes, within
