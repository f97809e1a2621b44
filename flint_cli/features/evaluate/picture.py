"""The contact sheet of images on which the interpreter and the classifier differ."""

from PIL import Image
from torch import Tensor

from flint_cli.features.evaluate.evaluation import Disagreement
from flint_cli.output.pictures.drawing import INK, MUTED, column, grid, page, text
from flint_cli.output.pictures.tiles import tile
from flint_cli.output.summary import disagreement_accuracy
from flint_cli.run.measures import Measures


def contact_sheet(cases: list[tuple[Tensor, Disagreement]], metrics: Measures) -> Image.Image:
    """Each case is an image (C, H, W) and its row of disagreements.csv."""
    cells = []
    for pixels, case in cases:
        lines = [text(f"classifier: {case.predicted}", 11, INK, width=136)]
        lines.append(text(f"interpreter: {case.interpreter_predicted}", 11, INK, width=136))
        if case.label is not None:
            lines.append(text(f"label: {case.label}", 11, MUTED, width=136))
        cells.append(column([tile(pixels, 128), column(lines, 0)], 2))
    explanation = f"They differ on {metrics.disagreements:,} of {metrics.images:,} images. "
    explanation += disagreement_accuracy(metrics)
    if 0 < len(cases) < metrics.disagreements:
        explanation += f" These are the {len(cases)} on which the classifier is surest."
    return page("Where the interpreter and the classifier disagree", explanation, [grid(cells, 8)] if cells else [])
