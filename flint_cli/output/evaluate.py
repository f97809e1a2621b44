"""An evaluation as JSON, Markdown, and the list and picture of its disagreements."""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from flint_cli.engine.evaluate import Disagreement, Evaluation
from flint_cli.output.base import DictOutput, write_rows
from flint_cli.output.pictures.curves import conciseness_curve
from flint_cli.output.pictures.disagreements import contact_sheet
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.summary import METRIC_HEADINGS, markdown_summary, markdown_table, metric_rows
from flint_cli.support.files import Json, write_json, write_text

SHOWN = 48
COLUMNS = ("image", "label", "predicted", "probability", "interpreter_predicted")


class EvaluationOutput(Evaluation, DictOutput):
    def to_dict(self) -> Json:
        gates = [gate.to_dict() for gate in self.gates]
        return {"run": str(self.run.path), **self.measures.to_dict(), "gates": gates}

    def rows(self) -> list[Json]:
        """Each class's measures."""
        return [{"class": name, **figures.to_dict()} for name, figures in self.measures.per_class.items()]

    def picture(self) -> Image.Image:
        return contact_sheet(shown_disagreements(self), self.measures)

    def markdown(self) -> str:
        table = markdown_table(METRIC_HEADINGS, metric_rows(self.measures))
        return markdown_summary("flint evaluate", self.run.path, self.gates, self.measures.warnings, [table])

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
    return [
        (evaluation.images.pixels(torch.tensor([case.index]))[0], case) for case in evaluation.disagreements[:SHOWN]
    ]
