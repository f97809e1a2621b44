"""Which attributes each class relies on, as CSV files and a heat map."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.output.base import Output, named, named_columns, write_rows
from flint_cli.output.pictures.drawing import MUTED, Drawing, Rectangle, arranged, matrix, row, shade, sheet, text
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.output.pictures.tiles import around_peak
from flint_cli.run.cache import Provenance, provenance
from flint_cli.run.images import own_split
from flint_cli.run.predictions import Predictions, joined, read_images
from flint_cli.run.run import Run
from flint_cli.run.scan import Scan, scan
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

DRAWN_CLASSES = 200
ANSWER_COLUMNS = ("image", "label", "predicted", "interpreter_predicted")


@dataclass(frozen=True, eq=False, repr=False)
class Relevance(Output):
    """`relevance` (C, J) is NaN for a class that g never predicts; `samples` counts its predictions of each."""

    run: Run
    provenance: Provenance
    threshold: float
    relevance: Tensor
    samples: list[int]
    per_sample: tuple[ImageSet, Predictions] | None
    style: PictureStyle

    def to_dict(self) -> Json:
        relevant = relevant_attributes(self.relevance, self.threshold)
        return {
            "run": str(self.run.path),
            "threshold": self.threshold,
            "pairs": [self._pair(c, j, float(self.relevance[c, j])) for c, own in enumerate(relevant) for j in own],
            "never_predicted": [name for name, count in zip(self.run.classes, self.samples, strict=True) if not count],
            "dead": self.run.scan.dead.nonzero()[:, 0].tolist(),
            "provenance": self.provenance.to_dict(),
        }

    def rows(self) -> list[Json]:
        """Every class with every attribute."""
        return list(self._rows())

    def picture(self) -> Image.Image:
        return self.style.image(self._drawing())

    def write(self, folder: Path) -> Json:
        files = {}
        if self.per_sample:
            columns = named_columns(self.run, (*ANSWER_COLUMNS, "attribute", "name", "activation", "relevance"))
            files["samples"] = write_rows(folder / "samples.csv", columns, self._sample_rows(*self.per_sample))
        files["csv"] = write_rows(folder / "global.csv", ("class", "attribute", "relevance", "samples"), self._rows())
        return files | {"picture": self.style.save(self._drawing(), folder, "global")}

    def _pair(self, c: int, j: int, value: float) -> Json:
        figures = {"relevance": None if math.isnan(value) else value, "samples": self.samples[c]}
        return {"class": self.run.classes[c]} | named(self.run, j) | figures

    def _rows(self) -> Iterator[Json]:
        for c, values in enumerate(self.relevance):
            yield from (self._pair(c, j, value) for j, value in enumerate(values.tolist()))

    def _sample_rows(self, images: ImageSet, found: Predictions) -> Iterator[Json]:
        run = self.run
        head = F.pad(run.model.head.cpu(), (0, 1))  # Nothing counts towards no class.
        relevances = local_relevance(contributions(found.activations, head, found.interpreted))
        attributes = [named(run, j) for j in range(run.attribute_count)]
        for i, label in enumerate(found.labels.tolist()):
            said = (run.answers[found.predicted[i]], run.answers[found.interpreted[i]])
            answers = dict(zip(ANSWER_COLUMNS, (images.samples.name(i), run.class_name(label), *said), strict=True))
            figures = zip(attributes, found.activations[i].tolist(), relevances[i].tolist(), strict=True)
            for keys, value, share in figures:
                yield answers | keys | {"activation": value, "relevance": share}

    def _drawing(self) -> Drawing:
        run, threshold = self.run, self.threshold
        explanation = (
            "Each cell is how much an attribute counts, on average, when the interpreter predicts that class: 1 is "
            f"as much as any attribute. Orange counts for the class and blue against. Boxed cells pass {threshold:g}."
        )
        order = attribute_order(self.relevance[:DRAWN_CLASSES])[: 3 * DRAWN_CLASSES]
        shown = self.relevance[:DRAWN_CLASSES, order].nan_to_num(0)
        if shown.shape != self.relevance.shape:
            explanation += f" Only {len(shown)} classes and {len(order)} attributes fit here; global.csv has all."
        cell = 64 if len(order) <= 20 else 40 if len(order) <= 64 else 17
        rows = [run.classes[c] + " (never predicted)" * (not self.samples[c]) for c in range(len(shown))]
        columns = [run.label(j) + " (dead)" * bool(run.scan.dead[j]) for j in order]
        words = [
            [f"{value:.2f}".replace("0.", ".") * (abs(value) > threshold and cell >= 40) for value in line]
            for line in shown.tolist()
        ]
        table = matrix(shown, words, rows, columns, cell, threshold)
        parts = [(0, 0, table)]
        for x, attribute in enumerate(order):
            for example in run.examples.of(attribute)[:1] if run.examples else []:
                # A part of a small image cannot be made out alone.
                pixels, cells = example if run.manifest.has_small_images else (around_peak(*example), None)
                left = table.width - (len(order) - x) * cell + 1
                parts.append((left, table.height + 4, self.style.tile(pixels, cells, cell - 2)))
        swatches = [(Rectangle(22, 14, shade(v)), text(f"{v:g}  ", 12, MUTED)) for v in (-1, -0.5, 0.5, 1)]
        legend = row([part for pair in swatches for part in pair], 4, middle=True)
        return sheet("Which attributes each class relies on", explanation, [arranged(parts), legend])


def relevance(
    run: Run, images: ImageSet | None, threshold: float | None, per_sample: bool, style: PictureStyle
) -> Relevance:
    """With no `images`, the relevance that training stored, which needs neither the data nor the model."""
    threshold = run.threshold if threshold is None else threshold
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold {threshold} is not between 0 and 1.")
    found = run.scan if images is None else scan_of(run, images, top=1)
    each = (images, joined(read_images(run.model, images, "Reading each image"))) if images and per_sample else None
    source = provenance(run, run.manifest.data.fingerprints["train"] if images is None else images)
    return Relevance(run, source, threshold, found.relevance, found.samples.tolist(), each, style)


def scan_of(run: Run, images: ImageSet, top: int) -> Scan:
    """A scan of `images` with `top` samples per pair: the stored one if that will do."""
    if own_split(run, images) == "train" and top <= run.scan.top_images.shape[2]:
        return run.scan
    return scan(read_images(run.model, images, "Finding relevance"), run.model.head, top)


def attribute_order(relevance: Tensor) -> list[int]:
    """Attributes grouped by the class that they matter most to, so that the map reads down a diagonal."""
    best, home = (part.tolist() for part in relevance.nan_to_num(-2).max(0))
    return sorted(range(len(best)), key=lambda j: (best[j] < 0.05, home[j], -best[j]))
