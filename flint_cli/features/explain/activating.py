"""Maximum activating samples: the images of a class that excite each attribute most, as a CSV and a sheet a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image

from flint_cli.config.recipe import Ampi
from flint_cli.config.recipe_files import validate
from flint_cli.data.imageset import ImageSet
from flint_cli.features.explain.global_relevance import scan_of
from flint_cli.features.explain.samples import AMPI, WHERE, Sample, attribute_heading, make_samples
from flint_cli.interpreter.relevance import relevant_attributes
from flint_cli.output.base import Output, named, named_columns, write_rows
from flint_cli.output.pictures.drawing import MUTED, Drawing, column, grid, row, sheet, text
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.run.cache import Provenance, provenance
from flint_cli.run.privacy import may_draw_in
from flint_cli.run.run import Run
from flint_cli.run.scan import Scan
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, file_stem
from flint_cli.support.progress import log, track

COLUMNS = ("class", "attribute", "name", "rank", "image", "activation")
INLINE_SHEETS = 4


@dataclass(frozen=True)
class SampledPair:
    """`samples` are by their images' indices, strongest first."""

    class_name: str
    attribute: int
    relevance: float | None
    samples: dict[int, Sample]


@dataclass(frozen=True, eq=False, repr=False)
class Mas(Output):
    """`classes` are those asked for or found, even if one has no pair. `is_narrowed` if attributes were asked for."""

    run: Run
    provenance: Provenance
    images: ImageSet
    classes: list[str]
    pairs: list[SampledPair]
    amplified: bool
    is_narrowed: bool
    style: PictureStyle

    def to_dict(self) -> Json:
        pairs = [
            self._keys(one) | {"relevance": one.relevance, "samples": self._sample_rows(one)} for one in self.pairs
        ]
        return {"run": str(self.run.path), "pairs": pairs, "provenance": self.provenance.to_dict()}

    def rows(self) -> list[Json]:
        """Each sample of each pair."""
        ranked = [(pair, *one) for pair in self.pairs for one in enumerate(self._sample_rows(pair), 1)]
        return [self._keys(pair) | {"rank": rank} | sample for pair, rank, sample in ranked]

    def picture(self) -> Image.Image:
        """The first few classes' sheets; `sheet` draws any class's."""
        return self.style.image(column([self._drawing(name) for name in self.classes[:INLINE_SHEETS]]))

    def sheet(self, class_name: str) -> Image.Image:
        return self.style.image(self._drawing(class_name))

    def write(self, folder: Path) -> Json:
        command, columns = ("ampi", (*COLUMNS, "before", "after", "failed")) if self.amplified else ("mas", COLUMNS)
        drawn = self.classes if may_draw_in(self.run, folder) else []
        if len(drawn) < len(self.classes):
            log.warning("This run keeps no pixels (thumbnails: false). For pictures, give an --out outside the run.")
        pictures = {}
        for name in track(drawn, "Drawing classes", len(drawn)):
            numbers = "-".join([str(pair.attribute) for pair in self.pairs if pair.class_name == name][:12])
            stem = f"{command}-{file_stem(name)}" + f".{numbers}" * self.is_narrowed
            pictures[name] = self.style.save(self._drawing(name), folder, stem)
        return {
            "folder": str(folder),
            "csv": write_rows(folder / f"{command}.csv", named_columns(self.run, columns), self.rows()),
            "pairs": [pair | {"picture": pictures.get(pair["class"])} for pair in self.to_dict()["pairs"]],
        }

    def _keys(self, pair: SampledPair) -> Json:
        return {"class": pair.class_name} | named(self.run, pair.attribute)

    def _sample_rows(self, pair: SampledPair) -> list[Json]:
        rows = []
        for index, sample in pair.samples.items():
            rows.append({"image": self.images.samples.name(index), "activation": sample.activation})
            if result := sample.amplified:
                rows[-1] |= {"before": result.before, "after": result.after, "failed": result.failed}
        return rows

    def _drawing(self, class_name: str) -> Drawing:
        has_maps = self.run.model.has_maps
        rows = []
        for pair in filter(lambda pair: pair.class_name == class_name, self.pairs):
            groups = []
            for index, sample in pair.samples.items():
                pixels = self.images.pixels(torch.tensor([index]))[0].cpu()
                plain = [self.style.tile(pixels)] if has_maps and not self.amplified else []
                groups.append(row([*plain, *sample.tiles(pixels, self.style)], 3))
            body = grid(groups, 3, 18) if groups else text("It fires on no image of this class.", 14, MUTED)
            rows.append(column([attribute_heading(self.run.label(pair.attribute), pair.relevance), body], 6))
        explanation = "Each row is one attribute, on the images of this class that activate it most."
        explanation += f" {WHERE}" * has_maps + f" {AMPI}" * self.amplified
        return sheet(f"What the model looks for in: {class_name}", explanation, rows)


def mas(
    run: Run,
    images: ImageSet,
    classes: Sequence[str],
    attributes: Sequence[int],
    top: int,
    style: PictureStyle,
    ampi: Ampi | None = None,
) -> Mas:
    """With no `classes`, all of them; with no `attributes`, each class's relevant ones."""
    numbers = [run.class_index(name, "--class") for name in classes]
    for attribute in attributes:
        run.check_attribute(attribute)
    if top < 1:
        raise InputError(f"--top {top} must be 1 or more.")
    found = scan_of(run, images, top)
    chosen = _choose_pairs(found, run.threshold, numbers, list(dict.fromkeys(attributes)))
    pairs: list[SampledPair] = []
    for c, own in track(chosen.items(), "Finding samples", len(chosen)):
        by_attribute = {j: SampledPair(run.classes[c], j, found.value(c, j), {}) for j in own}
        wanted = [(index, j) for j in own for index in found.mas(c, j, top)]
        for start in range(0, len(wanted), images.batch_size):
            indices, shown = map(list, zip(*wanted[start : start + images.batch_size], strict=True))
            made = make_samples(run, images.pixels(torch.tensor(indices)), shown, ampi)
            for index, j, sample in zip(indices, shown, made, strict=True):
                by_attribute[j].samples[index] = sample
        pairs += by_attribute.values()
    failures = [one.amplified.failed for pair in pairs for one in pair.samples.values() if one.amplified]
    if any(failures):
        log.warning(f"AM+PI did not excite the attribute in {sum(failures)} of {len(failures)} pictures.")
    names = [run.classes[c] for c in chosen]
    return Mas(run, provenance(run, images), images, names, pairs, ampi is not None, bool(attributes), style)


def ampi_settings(run: Run, objective: str | None, steps: int | None) -> Ampi:
    """`objective` and `steps` are the recipe's unless given."""
    usual = run.recipe.ampi
    settings = usual.model_dump() | {"objective": objective or usual.objective, "steps": steps or usual.steps}
    return validate({"ampi": settings}, "The choice of AM+PI").ampi


def _choose_pairs(found: Scan, threshold: float, classes: list[int], attributes: list[int]) -> dict[int, list[int]]:
    """Attributes by class: those asked for, filled in with the relevant ones."""
    relevant = relevant_attributes(found.relevance, threshold)
    if classes:
        return {c: attributes or relevant[c] for c in classes}
    if not attributes:
        return {c: own for c, own in enumerate(relevant) if own}
    chosen: dict[int, list[int]] = {}
    for j in attributes:
        # One that is relevant nowhere goes with the class that it helps most, or else the one it is strongest in.
        helps = found.relevance[:, j].nan_to_num(0)
        nearest = int((helps if helps.max() > 0 else found.top_values[:, j, 0]).argmax())
        for c in [c for c, own in enumerate(relevant) if j in own] or [nearest]:
            chosen.setdefault(c, []).append(j)
    return chosen
