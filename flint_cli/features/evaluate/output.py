"""An evaluation as JSON, Markdown, and the list and picture of its disagreements."""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from flint_cli.features.evaluate.evaluation import Disagreement, Evaluation
from flint_cli.features.evaluate.picture import contact_sheet
from flint_cli.output.base import DictOutput, write_rows
from flint_cli.output.pictures.curves import conciseness_curve
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.summary import (
    METRIC_HEADINGS,
    Rows,
    markdown_summary,
    markdown_table,
    metric_rows,
    percent,
    percents,
    source_line,
)
from flint_cli.support.files import Json, write_json, write_text

SHOWN = 48
GROUP_HEADINGS = ("Group, worst first", "Images", "Accuracy", "95% interval")
COLUMNS = ("image", "label", "predicted", "probability", "interpreter_predicted")


class EvaluationOutput(Evaluation, DictOutput):
    def to_dict(self) -> Json:
        gates = [gate.to_dict() for gate in self.gates]
        figures = self.measures.to_dict() | (self.groups.to_dict() if self.groups else {})
        return {"run": str(self.run.path), **figures, "gates": gates, "provenance": self.provenance.to_dict()}

    def rows(self) -> list[Json]:
        """Each class's measures."""
        return [{"class": name, **figures.to_dict()} for name, figures in self.measures.per_class.items()]

    def picture(self) -> Image.Image:
        return contact_sheet(shown_disagreements(self), self.measures)

    def group_rows(self) -> Rows:
        """Worst first."""
        groups = sorted(self.groups.per_group.items() if self.groups else (), key=lambda item: item[1].accuracy or 0)
        return [(name, f"{row.images:,}", percent(row.accuracy), percents(row.interval)) for name, row in groups]

    def markdown(self) -> str:
        tables = [markdown_table(METRIC_HEADINGS, metric_rows(self.measures))]
        if self.groups:
            tables.append(markdown_table(GROUP_HEADINGS, self.group_rows()))
        return markdown_summary(
            "flint evaluate", self.run.path, self.gates, self.measures.warnings, [*tables, source_line(self.provenance)]
        )

    def write(self, folder: Path) -> Json:
        write_rows(folder / "disagreements.csv", COLUMNS, (case.to_dict() for case in self.disagreements))
        save_picture(folder / "disagreements.png", self.picture())
        save_picture(folder / "conciseness.png", conciseness_curve(self.measures.conciseness_curve))
        write_text(folder / "evaluation.md", self.markdown())
        files = {"folder": str(folder)}
        write_json(folder / "evaluation.json", self.to_dict() | files)
        return files


def shown_disagreements(evaluation: Evaluation) -> list[tuple[Tensor, Disagreement]]:
    """The pixels (C, H, W) of those that a picture has room for."""
    if not evaluation.run.recipe.thumbnails:
        return []
    return [
        (evaluation.images.pixels(torch.tensor([case.index]))[0], case) for case in evaluation.disagreements[:SHOWN]
    ]
