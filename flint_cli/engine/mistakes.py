"""Every image that the classifier gets wrong, and the attributes behind each."""

import torch
from torch import Tensor

from flint_cli.run.pool import Pool
from flint_cli.run.readout import Readout
from flint_cli.run.run import Run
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


def find_mistakes(run: Run, pool: Pool) -> list[Mistake]:
    """Those of which f is surest first."""
    readout = pool.readout
    rows = ((readout.labels >= 0) & (readout.labels != readout.predicted)).nonzero()[:, 0]
    rows = rows[readout.probability[rows].argsort(descending=True, stable=True)]
    wrong = readout[rows]
    weights = run.model.head.detach().cpu().T
    pushes = wrong.activations * (weights[wrong.predicted] - weights[wrong.labels])
    strongest, attributes = pushes.topk(min(ATTRIBUTES, run.attribute_count), 1)
    return [
        Mistake(
            index=int(wrong.indices[i]),
            image=pool.name(row),
            label=run.classes[int(wrong.labels[i])],
            predicted=run.classes[int(wrong.predicted[i])],
            probability=float(wrong.probability[i]),
            attributes=attributes[i, strongest[i] > 0].tolist(),
            agrees=bool(wrong.predicted[i] == wrong.interpreted[i]),
        )
        for i, row in enumerate(rows.tolist())
    ]


def confusion(readout: Readout, classes: int) -> Tensor:
    """Counts (C, C) of the labelled images, by true class and then predicted."""
    cells = (readout.labels * classes + readout.predicted)[readout.labels >= 0]
    return torch.bincount(cells, minlength=classes**2).view(classes, classes)
