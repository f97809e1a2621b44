"""One explained image, as a JSON record, a picture and a file of maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from flint_cli.classifiers.tasks import Found
from flint_cli.data.inputs import Opened
from flint_cli.features.explain.picture import MAX_DRAWN, explanation_picture
from flint_cli.features.explain.samples import make_samples
from flint_cli.features.explain.tracing import Tracer
from flint_cli.interpreter.local import Interpretation
from flint_cli.interpreter.regions import peak
from flint_cli.output.base import DictOutput, named, with_name
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.run.privacy import may_draw_in
from flint_cli.support.files import Json, atomic
from flint_cli.support.records import Record

# Below this share of its largest value on the training images, an attribute's map shows only noise.
SILENT_BELOW = 0.01
ANSWER_KEYS = ("image", "label", "agree", "predicted", "probability", "interpreter_predicted")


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


class Explanation(DictOutput):
    """`box` is the part that the model saw, as `pixels` (C, H, W), of an image of `size` (width, height).

    `activations` and `relevance` (J,) and `maps` (J, h, w) cover every attribute; `attributes` lists the top ones.
    """

    has_ledger = False  # There is one result for each image.

    def __init__(
        self,
        tracer: Tracer,
        options: ExplainOptions,
        item: Opened,
        pixels: Tensor,
        found: Interpretation,
        objects: list[Found],
        warnings: list[str],
    ):
        run = self.run = tracer.run
        self.options = options
        self.found = found
        self.objects = objects
        self.warnings = warnings
        self.image = item.name
        self.stem = item.stem
        self.size = item.size
        self.box = (0, 0, *item.size) if item.is_input else run.preprocessing.box(*item.size)
        self.label = tracer.labels.of(item.path) if item.path else None
        self.agree = found.agree
        self.predicted = run.classes[found.predicted]
        self.probability = found.probability
        self.interpreter_predicted = run.classes[found.interpreted]
        self.interpreter_probability = found.interpreter_probability
        self.activations = found.values
        self.relevance = found.relevance
        self.maps = found.maps
        self.attributes = [self._contribution(j) for j in found.ranked(options.top)]
        self.shortcuts = tracer.shortcuts(found)
        alive = [one.attribute for one in self.attributes[:MAX_DRAWN] if not one.dead]
        firing = [j for j in alive if found.values[j] > SILENT_BELOW * run.scan.peaks[j]]
        is_traced = options.pictures if options.trace is None else options.trace
        self.traces = [tracer.trace(pixels, found, j) for j in firing] if is_traced else None
        # Only pictures need the rest.
        self.photo = item.photo
        self.pixels = pixels.cpu() if item.photo else torch.empty(0)
        shown = firing if item.photo else []
        samples = make_samples(run, pixels.expand(len(shown), -1, -1, -1), shown, run.recipe.ampi)
        self.samples = dict(zip(shown, samples, strict=True))
        self.__post_init__()

    def to_dict(self) -> Json:
        run = self.run
        record = {key: getattr(self, key) for key in (*ANSWER_KEYS, "interpreter_probability")} | {
            "attributes": [with_name(run, entry) for entry in self.attributes],
            "tree": self._tree(),
            "box": [round(edge, 2) for edge in self.box],
            "warnings": list(self.warnings),
            "shortcuts": [shortcut.to_dict() for shortcut in self.shortcuts],
            "picture": None,
        }
        if self.traces is not None:
            record["traces"] = [with_name(run, trace) for trace in self.traces]
        if not run.task.has_one_answer:
            record |= self._all_answers()
        if run.task.locates:
            record["objects"] = list(map(self._object, self.objects))
        if self.options.against is not None:
            record["against"] = self._contrast(run.classes.index(self.options.against))
        return record

    def rows(self) -> list[Json]:
        """Each listed attribute, beside the image's answers."""
        return [{key: self[key] for key in ANSWER_KEYS} | with_name(self.run, entry) for entry in self.attributes]

    def picture(self) -> Image.Image | None:
        return self.options.style.image(explanation_picture(self, self.photo)) if self.photo else None

    def write(self, folder: Path) -> Json:
        files = {}
        if self.photo and may_draw_in(self.run, folder):
            files["picture"] = self.options.style.save(explanation_picture(self, self.photo), folder, self.stem)
        if self.options.maps and self.maps is not None:
            files["maps"] = str(folder / f"{self.stem}.npy")
            with atomic(Path(files["maps"])) as file:
                np.save(file, self.maps.contiguous().numpy())
        return files

    def in_pixels(self, shares: Sequence[float]) -> list[float]:
        """Where the `shares` x, y, … of what the model saw lie in the upright original."""
        left, top, right, bottom = self.box
        axes = cycle([(left, right - left), (top, bottom - top)])
        return [start + share * side for share, (start, side) in zip(shares, axes, strict=False)]

    def _contribution(self, j: int) -> Contribution:
        found = self.found
        point = self.in_pixels(peak(found.maps[j])) if found.maps is not None and found.values[j] > 0 else None
        return Contribution(
            attribute=j,
            activation=float(found.values[j]),
            weight=float(found.weights[j]),
            contribution=float(found.contributions[j]),
            relevance=float(found.relevance[j]),
            peak=list(map(int, point)) if point else None,
            dead=bool(self.run.scan.dead[j]),
        )

    def _object(self, one: Found) -> Json:
        box = [round(edge, 2) for edge in self.in_pixels(one.box)]
        return {"class": self.run.classes[one.output], "probability": one.probability, "box": box}

    def _tree(self) -> Json:
        tree, values = self.run.tree, self.activations.tolist()
        *questions, leaf = tree.path(values)
        path = [
            named(self.run, j) | {"activation": values[j], "threshold": limit, "above": values[j] > limit}
            for j, limit in ((tree.attribute[node], tree.threshold[node]) for node in questions)
        ]
        return {"predicted": self.run.answers[tree.predicted[leaf]], "path": path}

    def _all_answers(self) -> Json:
        """The model's own `scores` by class, which the user's thresholds have not moved, and its `answers` at those."""
        classes, chances = self.run.classes, self.found.probabilities
        thresholds = self.run.manifest.model.scores.thresholds or {}
        offsets = torch.tensor([thresholds.get(c, 0.5) for c in range(len(classes))]).logit()
        return {
            "scores": dict(zip(classes, (chances.double().logit() + offsets).sigmoid().tolist(), strict=True)),
            "answers": [classes[c] for c in chances.argsort(descending=True, stable=True) if chances[c] > 0.5],
        }

    def _contrast(self, other: int) -> Json:
        """g's `lead` over another class. `present` attributes build it; `missing` ones, as usual there, close it."""
        run, found = self.run, self.found
        weights = found.weights - run.model.head[:, other].cpu()
        pushes = found.values * weights
        typical = run.scan.typical(other)
        usual = [None] * len(typical) if run.scan.means is None else typical.tolist()
        bias = 0 if run.model.bias is None else (run.model.bias[found.interpreted] - run.model.bias[other]).cpu()

        def largest(amounts: Tensor) -> list[Json]:
            order = amounts.argsort(descending=True, stable=True)[: self.options.top]
            return [
                named(run, j) | {"push": float(amounts[j]), "activation": float(found.values[j]), "usual": usual[j]}
                for j in order[amounts[order] > 0].tolist()
            ]

        return {
            "class": run.classes[other],
            "probability": float(found.probabilities[other]),
            "lead": float(pushes.sum() + bias),
            "present": largest(pushes),
            "missing": largest((typical - found.values).clamp_min(0) * -weights),
        }
