"""An evaluation as JSON, Markdown, and the list and picture of its disagreements."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.features.evaluate.metrics import Groups
from flint_cli.gates import GateResult
from flint_cli.interpreter.local import Interpretation, interpret
from flint_cli.output import summary
from flint_cli.output.base import DictOutput, write_rows
from flint_cli.output.pictures.curves import conciseness_curve
from flint_cli.output.pictures.drawing import INK, MUTED, column, grid, page, save_picture, text
from flint_cli.output.pictures.tiles import tile
from flint_cli.output.summary import Rows, markdown_table, percent, percents
from flint_cli.run.cache import Provenance
from flint_cli.run.measures import Measures
from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.support.files import Json, write_json, write_text

SHOWN = 48
GROUP_HEADINGS = ("Group, worst first", "Images", "Accuracy", "95% interval")
COLUMNS = ("image", "label", "predicted", "probability", "interpreter_predicted")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(DictOutput):
    """`answers` has a row for each of the `images`, without its attributes."""

    run: Run
    provenance: Provenance
    images: ImageSet
    measures: Measures
    answers: Predictions
    groups: Groups | None
    gates: list[GateResult]

    def to_dict(self) -> Json:
        gates = [gate.to_dict() for gate in self.gates]
        figures = self.measures.to_dict() | (self.groups.to_dict() if self.groups else {})
        return {"run": str(self.run.path), **figures, "gates": gates, "provenance": self.provenance.to_dict()}

    def rows(self) -> list[Json]:
        """Each class's measures."""
        return [{"class": name, **figures.to_dict()} for name, figures in self.measures.per_class.items()]

    def group_rows(self) -> Rows:
        """Worst first."""
        groups = sorted(self.groups.per_group.items() if self.groups else (), key=lambda item: item[1].accuracy or 0)
        return [(name, f"{row.images:,}", percent(row.accuracy), percents(row.interval)) for name, row in groups]

    def markdown(self) -> str:
        body = [markdown_table(summary.METRIC_HEADINGS, summary.metric_rows(self.measures))]
        if self.groups:
            body.append(markdown_table(GROUP_HEADINGS, self.group_rows()))
        body.append(summary.source_line(self.provenance))
        return summary.markdown_summary("flint evaluate", self.run.path, self.gates, self.measures.warnings, body)

    @property
    def disagreements(self) -> list[Json]:
        """Each has the `index` of its image. Those of which f is surest come first."""
        run, found = self.run, self.answers
        rows = found.probability.argsort(descending=True, stable=True)
        return [
            {
                "index": index,
                "image": self.images.samples.name(index),
                "label": run.class_name(int(found.labels[index])),
                "predicted": run.answers[found.predicted[index]],
                "probability": float(found.probability[index]),
                "interpreter_predicted": run.answers[found.interpreted[index]],
            }
            for index in rows[(found.predicted != found.interpreted)[rows]].tolist()
        ]

    def shown_disagreements(self) -> Iterator[tuple[Tensor, dict[str, str]]]:
        """The pixels (C, H, W) of those that a picture has room for, with what each source calls them."""
        sources = {"classifier": "predicted", "interpreter": "interpreter_predicted", "label": "label"}
        for case in self.disagreements[:SHOWN] if self.run.recipe.thumbnails else []:
            names = {who: case[key] for who, key in sources.items() if case[key]}
            yield self.images.pixels(torch.tensor([case["index"]]))[0], names

    def samples(self) -> list[tuple[Tensor, int, Interpretation]]:
        """The pixels (C, H, W), label and explanation of a seeded image of each of up to a dozen predicted classes."""
        if not self.run.recipe.thumbnails:
            return []
        first: dict[int, int] = {}
        for index in torch.randperm(len(self.images), generator=torch.Generator().manual_seed(0)).tolist()[:5000]:
            first.setdefault(int(self.answers.predicted[index]), index)
        chosen = torch.tensor([first[c] for c in sorted(list(first)[:12])])
        pixels = self.images.pixels(chosen)
        return list(zip(pixels, self.answers.labels[chosen].tolist(), interpret(self.run.model, pixels), strict=True))

    def picture(self) -> Image.Image:
        measures = self.measures
        cells = []
        for pixels, names in self.shown_disagreements():
            lines = [text(f"{who}: {names[who]}", 11, MUTED if who == "label" else INK, width=136) for who in names]
            cells.append(column([tile(pixels, 128), column(lines, 0)], 2))
        explanation = f"They differ on {measures.disagreements:,} of {measures.images:,} images. "
        explanation += summary.disagreement_accuracy(measures)
        if 0 < len(cells) < measures.disagreements:
            explanation += f" These are the {len(cells)} on which the classifier is surest."
        return page("Where the interpreter and the classifier disagree", explanation, [grid(cells, 8)] if cells else [])

    def write(self, folder: Path) -> Json:
        write_rows(folder / "disagreements.csv", COLUMNS, self.disagreements)
        save_picture(folder / "disagreements.png", self.picture())
        save_picture(folder / "conciseness.png", conciseness_curve(self.measures.conciseness_curve))
        write_text(folder / "evaluation.md", self.markdown())
        files = {"folder": str(folder)}
        write_json(folder / "evaluation.json", self.to_dict() | files)
        return files
