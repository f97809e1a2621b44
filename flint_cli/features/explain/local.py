"""Local interpretations of images, in batches and in input order."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from flint_cli.classifiers.tasks import Found
from flint_cli.data.imageset import inference_batch, to_float
from flint_cli.data.inputs import ImageInput, Opened, Unreadable, open_inputs
from flint_cli.features.explain.contrast import Contrast, contrast
from flint_cli.features.explain.illustrations import Sample, make_samples
from flint_cli.features.explain.shortcuts import KnownShortcut, proven_shortcuts
from flint_cli.features.explain.tracing import Trace, Tracer
from flint_cli.interpreter.local import Interpretation, interpret
from flint_cli.interpreter.regions import enlarge, peak
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.run.images import KnownLabels
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.records import Record

MAX_DRAWN = 12
# Below this share of its largest value on the training images, an attribute's map shows only noise.
SILENT_BELOW = 0.01

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class ExplainOptions:
    """`top` attributes are listed, or all. `pictures` and `maps` say what will be saved.

    Attributes are traced if there are pictures, unless `trace` says otherwise. With `against`, each result also says
    why the answer was not that class. A model with several answers is explained for the class `of_class`, for its
    `object` of that number, or else for its likeliest class.
    """

    top: int | None = 3
    pictures: bool = True
    trace: bool | None = None
    maps: bool = False
    invert: bool = False
    against: str | None = None
    of_class: str | None = None
    object: int | None = None
    style: PictureStyle = field(default_factory=PictureStyle)


class Contribution(Record):
    """One attribute's part in g's answer. `peak` is x and y in pixels of the upright original."""

    attribute: int
    activation: float
    weight: float
    contribution: float
    relevance: float
    peak: list[int] | None
    dead: bool


class TreeStep(Record):
    attribute: int
    activation: float
    threshold: float
    above: bool


@dataclass(frozen=True)
class Illustration:
    """What a picture needs: a small copy of the original, and a sample for each attribute shown that fires."""

    photo: Image.Image
    samples: dict[int, Sample]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`box` is the part that the model saw of an image of `size` (width, height).

    `activations` and `relevance` (J,) and `maps` (J, h, w) cover every attribute; `attributes` lists the top ones.
    A model with several answers has its own `scores` by class, the `answers` at the thresholds, and any `objects`.
    """

    run: Run
    options: ExplainOptions
    image: str
    stem: str
    size: tuple[int, int]
    box: Box
    label: str | None
    predicted: str
    probability: float
    interpreter_predicted: str
    interpreter_probability: float
    attributes: list[Contribution]
    activations: Tensor
    relevance: Tensor
    maps: Tensor | None
    against: Contrast | None
    tree_predicted: str
    tree_path: list[TreeStep]
    warnings: list[str]
    shortcuts: list[KnownShortcut]
    traces: list[Trace] | None
    illustration: Illustration | None
    agree: bool
    scores: dict[str, float] | None
    answers: list[str] | None
    objects: list[Found]


class Explainer:
    def __init__(self, run: Run, options: ExplainOptions):
        if options.maps and not run.model.has_maps:
            raise InputError("--maps needs a run with interpreter.kind: maps; this one is dense.")
        self.against = None if options.against is None else run.class_index(options.against, "--against")
        if options.of_class is not None and run.task.has_one_answer:
            raise InputError("--class is for a model with several answers. To ask why not a class, use --against.")
        if options.object is not None and (options.of_class is not None or not run.task.locates):
            raise InputError("--object picks one of a detector's or a segmenter's objects, without --class.")
        if self.against is not None:
            run.require_one_answer("--against")
        self.run = run
        self.options = options
        self.shortcuts = proven_shortcuts(run)
        self.labels = KnownLabels(run)
        is_traced = options.pictures if options.trace is None else options.trace
        self.tracer = Tracer(run) if is_traced else None

    def explain(self, images: Iterable[ImageInput]) -> Iterator[Explanation | Unreadable]:
        """One result per image, as each is ready."""
        run, options = self.run, self.options
        opened = open_inputs(images, run.preprocessing, options.invert, options.pictures)
        # Pictures take far longer than a forward pass, so small batches bring the first answer sooner.
        size = inference_batch(run.preprocessing, run.device, run.recipe.data.inference_batch)
        size = min(size, 4) if options.pictures else size
        while batch := list(islice(opened, size)):
            results = self._explain_batch([item for item in batch if isinstance(item, Opened)])
            yield from (next(results) if isinstance(item, Opened) else item for item in batch)

    def _explain_batch(self, batch: list[Opened]) -> Iterator[Explanation | Unreadable]:
        run, options = self.run, self.options
        pixels = to_float(torch.from_numpy(np.stack([item.pixels for item in batch])).to(run.device))
        oddities = run.manifest.data.appearance.warnings(pixels, options.invert, [item.is_colour for item in batch])
        located = run.model.predictor.find(pixels)
        interpreted = interpret(run.model, pixels, *_picked(run, options, located))
        for item, image, oddity, found, objects in zip(batch, pixels, oddities, interpreted, located, strict=True):
            if options.object is not None and options.object > len(objects):
                error = f"{item.name} has no object {options.object}: the model finds {len(objects)}."
                yield Unreadable(item.name, error)
            elif not (found.values.isfinite().all() and math.isfinite(found.probability)):
                yield Unreadable(item.name, f"The model's outputs for {item.name} are not finite.")
            else:
                yield self._explanation(item, image, found, objects, oddity)

    def _explanation(
        self, item: Opened, pixels: Tensor, found: Interpretation, objects: list[Found], oddity: str | None
    ) -> Explanation:
        run, options = self.run, self.options
        box = (0, 0, *item.size) if item.is_input else run.preprocessing.box(*item.size)
        attributes = [_contribution(run, found, j, box) for j in found.ranked(options.top)]
        firing = [entry.attribute for entry in attributes[:MAX_DRAWN] if _fires(run, entry)]
        nodes = run.tree.path(found.values.tolist())
        return Explanation(
            run=run,
            options=options,
            image=item.name,
            stem=item.stem,
            size=item.size,
            box=box,
            label=self.labels.of(item.path) if item.path else None,
            predicted=run.classes[found.predicted],
            probability=found.probability,
            interpreter_predicted=run.classes[found.interpreted],
            interpreter_probability=found.interpreter_probability,
            attributes=attributes,
            activations=found.values,
            relevance=found.relevance,
            maps=found.maps,
            against=None if self.against is None else contrast(run, found, self.against, options.top),
            tree_predicted=run.answers[run.tree.predicted[nodes[-1]]],
            tree_path=[_tree_step(run, found, node) for node in nodes[:-1]],
            warnings=_warnings(run, item, found, oddity),
            shortcuts=[shortcut for shortcut in self.shortcuts if shortcut.bears_on(run, found)],
            traces=[self.tracer.trace(pixels, found, j) for j in firing] if self.tracer else None,
            illustration=Illustration(item.photo, _samples(run, pixels, firing)) if item.photo else None,
            agree=found.agree,
            scores=None if run.task.has_one_answer else _own_scores(run, found.probabilities),
            answers=None if run.task.has_one_answer else _answers(run, found.probabilities),
            objects=objects,
        )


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


def _own_scores(run: Run, chances: Tensor) -> dict[str, float]:
    """The model's probabilities, from `chances` (C,) that the user's thresholds have moved."""
    thresholds = run.manifest.model.scores.thresholds or {}
    offsets = torch.tensor([thresholds.get(c, 0.5) for c in range(len(chances))]).logit()
    return dict(zip(run.classes, (chances.double().logit() + offsets).sigmoid().tolist(), strict=True))


def _answers(run: Run, chances: Tensor) -> list[str]:
    return [run.classes[c] for c in chances.argsort(descending=True, stable=True).tolist() if chances[c] > 0.5]


def _contribution(run: Run, found: Interpretation, attribute: int, box: Box) -> Contribution:
    left, upper, right, lower = box
    point = None
    if found.maps is not None and found.values[attribute] > 0:
        x, y = peak(found.maps[attribute])
        point = [int(left + x * (right - left)), int(upper + y * (lower - upper))]
    return Contribution(
        attribute=attribute,
        activation=float(found.values[attribute]),
        weight=float(found.weights[attribute]),
        contribution=float(found.contributions[attribute]),
        relevance=float(found.relevance[attribute]),
        peak=point,
        dead=bool(run.scan.dead[attribute]),
    )


def _tree_step(run: Run, found: Interpretation, node: int) -> TreeStep:
    attribute = run.tree.attribute[node]
    activation = float(found.values[attribute])
    threshold = run.tree.threshold[node]
    return TreeStep(attribute=attribute, activation=activation, threshold=threshold, above=activation > threshold)


def _warnings(run: Run, item: Opened, found: Interpretation, oddity: str | None) -> list[str]:
    warnings = []
    if not found.values.any():
        warnings.append("No attribute fires on this image, so there is nothing to explain.")
    if oddity:
        warnings.append(oddity)
    if not run.manifest.data.source and not item.is_input:
        warnings.append(
            f"This was fitted to tensors, whose transform it cannot know. It took: {run.preprocessing.describe()}."
        )
    return warnings


def _fires(run: Run, entry: Contribution) -> bool:
    return not entry.dead and bool(entry.activation > SILENT_BELOW * run.scan.peaks[entry.attribute])


def _samples(run: Run, pixels: Tensor, attributes: list[int]) -> dict[int, Sample]:
    """The map and AM+PI of each of the `attributes` on `pixels` (C, H, W)."""
    made = make_samples(run, pixels.expand(len(attributes), -1, -1, -1), attributes, run.recipe.ampi)
    return dict(zip(attributes, made, strict=True))
