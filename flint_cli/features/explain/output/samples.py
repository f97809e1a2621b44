"""Maximum activating samples, with or without AM+PI, as a CSV and one sheet per class."""

from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image

from flint_cli.features.explain.illustrations import Sample
from flint_cli.features.explain.output.attribute_picture import class_sheet
from flint_cli.features.explain.samples import ActivatingImage, Mas, SampledPair
from flint_cli.output.base import Output, named, named_columns, write_rows
from flint_cli.output.pictures.drawing import column
from flint_cli.output.pictures.rendering import Drawing
from flint_cli.run.cache import provenance
from flint_cli.run.privacy import may_draw_in
from flint_cli.support.files import Json, file_stem
from flint_cli.support.progress import log, track

COLUMNS = ("class", "attribute", "name", "rank", "image", "activation")
AMPI_COLUMNS = (*COLUMNS, "before", "after", "failed")
INLINE_SHEETS = 4


class MasOutput(Mas, Output):
    def to_dict(self) -> Json:
        pairs = [self._pair(pair) for pair in self.pairs]
        return {"run": str(self.run.path), "pairs": pairs, "provenance": provenance(self.run, self.images).to_dict()}

    def rows(self) -> list[Json]:
        """Each sample of each pair."""
        return [
            {"class": pair.class_name, **named(self.run, pair.attribute), "rank": rank, **_sample(sample)}
            for pair in self.pairs
            for rank, sample in enumerate(pair.samples, 1)
        ]

    def picture(self) -> Image.Image:
        """The first few classes' sheets; `sheet` draws any class's."""
        return self.options.style.image(column([self._drawing(name) for name in self.classes[:INLINE_SHEETS]]))

    def sheet(self, class_name: str) -> Image.Image:
        return self.options.style.image(self._drawing(class_name))

    def _drawing(self, class_name: str) -> Drawing:
        pairs = [pair for pair in self.pairs if pair.class_name == class_name]
        rows = [(self.run.label(pair.attribute), pair.relevance, self._samples(pair)) for pair in pairs]
        return class_sheet(class_name, rows, self.run.model.has_maps, self.amplified, self.options.style)

    def fingerprint(self) -> str:
        return self.images.fingerprint

    def write(self, folder: Path) -> Json:
        command = "ampi" if self.amplified else "mas"
        columns = named_columns(self.run, AMPI_COLUMNS if self.amplified else COLUMNS)
        pictures = {}
        drawn = self.classes if may_draw_in(self.run, folder) else []
        if len(drawn) < len(self.classes):
            log.warning("This run keeps no pixels (thumbnails: false). For pictures, give an --out outside the run.")
        for name in track(drawn, "Drawing classes", len(drawn)):
            stem = file_stem(name)
            if self.options.attributes:
                numbers = [str(pair.attribute) for pair in self.pairs if pair.class_name == name]
                stem += "." + "-".join(numbers[:12])
            pictures[name] = self.options.style.save(self._drawing(name), folder, f"{command}-{stem}")
        return {
            "folder": str(folder),
            "csv": write_rows(folder / f"{command}.csv", columns, self.rows()),
            "pairs": [self._pair(pair) | {"picture": pictures.get(pair.class_name)} for pair in self.pairs],
        }

    def _pair(self, pair: SampledPair) -> Json:
        samples = [_sample(sample) for sample in pair.samples]
        attribute = named(self.run, pair.attribute)
        return {"class": pair.class_name, **attribute, "relevance": pair.relevance, "samples": samples}

    def _samples(self, pair: SampledPair) -> Iterator[Sample]:
        """One at a time, since a hundred photos of each attribute would fill the memory."""
        for one in pair.samples:
            pixels = self.images.pixels(torch.tensor([one.index]))[0].cpu()
            yield Sample(pixels, one.attribute_map, one.activation, one.amplified)


def _sample(sample: ActivatingImage) -> Json:
    entry: Json = {"image": sample.image, "activation": sample.activation}
    if result := sample.amplified:
        entry |= {"before": result.before, "after": result.after, "failed": result.failed}
    return entry
