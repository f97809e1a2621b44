"""Finding what a phrase describes, with the model that suggests names."""

import torch
from torch import Tensor

from flint_cli.features.audit import AuditImages
from flint_cli.features.naming import phrase_maps
from flint_cli.run.run import Run

# The naming model takes ten times as long over an image as a small classifier does.
MOST_IMAGES = 600


def find_by_words(run: Run, images: AuditImages, phrases: list[str], namer: str) -> tuple[Tensor, Tensor]:
    """Some rows (n,), and how well each phrase fits each of their cells (n, phrases, h, w)."""
    rows = images.balanced(MOST_IMAGES).sort().values
    sets = []
    for scored in images.splits:
        own = images.rows_of(scored)
        sets.append(scored.images.subset(scored.predictions.indices[torch.isin(own, rows)].numpy()))
    return rows, phrase_maps(run, sets, phrases, namer)
