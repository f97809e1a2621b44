"""Every image that the classifier gets wrong, and the attributes behind each."""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.records import Record

ATTRIBUTES = 3


class Mistake(Record):
    """The image at `index` of the set. `attributes` did most to lift the predicted class over the true one in g.

    They speak for f only where g `agrees`.
    """

    index: int
    image: str
    label: str
    predicted: str
    probability: float
    attributes: list[int]
    agrees: bool


def find_mistakes(run: Run, scored: ScoredImages) -> list[Mistake]:
    """Those of which f is surest first."""
    predictions = scored.predictions
    rows = ((predictions.labels >= 0) & (predictions.labels != predictions.predicted)).nonzero()[:, 0]
    rows = rows[predictions.probability[rows].argsort(descending=True, stable=True)]
    wrong = predictions[rows]
    weights = F.pad(run.model.head.detach().cpu(), (0, 1)).T  # The last row is for no class.
    pushes = wrong.activations * (weights[wrong.predicted] - weights[wrong.labels])
    strongest, attributes = pushes.topk(min(ATTRIBUTES, run.attribute_count), 1)
    return [
        Mistake(
            index=int(wrong.indices[i]),
            image=scored.name(row),
            label=run.answers[int(wrong.labels[i])],
            predicted=run.answers[int(wrong.predicted[i])],
            probability=float(wrong.probability[i]),
            attributes=attributes[i, strongest[i] > 0].tolist(),
            agrees=bool(wrong.predicted[i] == wrong.interpreted[i]),
        )
        for i, row in enumerate(rows.tolist())
    ]


def confusion(predictions: Predictions, classes: int) -> Tensor:
    """Counts (C, C) of the labelled images, by true class and then predicted."""
    cells = (predictions.labels * classes + predictions.predicted)[predictions.labels >= 0]
    return torch.bincount(cells, minlength=classes**2).view(classes, classes)
