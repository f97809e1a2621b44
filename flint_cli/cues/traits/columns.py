"""Each column of the user's table, and the facts of an image's file that `flint data` finds giveaways in."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues.traits.description import Candidate, Description
from flint_cli.data.sketches import COLUMN, column_cues, image_cues, sketch

FILE_FACTS = {"size": "the image's size", "format": "the file's format", "compression": "the file's compression"}
BINS = 8


def of_table(described: Description) -> list[Candidate]:
    training = described.parts[-1][0].samples
    headings = [heading for heading in training.columns if heading != training.group_column]
    columns = column_cues({heading: described.column(heading) for heading in headings})
    return [Candidate(f"the column {key.removeprefix(COLUMN)}", "column", _binned(own)) for key, own in columns.items()]


def of_files(described: Description) -> list[Candidate]:
    if not all(images.samples.are_files for images, _ in described.parts):
        return []
    sketches = [sketch(images.samples, images.settings)[indices.numpy()] for images, indices in described.parts]
    facts = image_cues(np.concatenate(sketches))
    return [Candidate(name, "file", _binned(facts[key])) for key, name in FILE_FACTS.items()]


def _binned(features: np.ndarray) -> Tensor:
    """Which range (n, K) each of `features` (n, D) falls in. A class may have middling values, which a line misses."""
    parts = []
    for values in torch.from_numpy(features).double().T:
        levels = values.unique()
        edges = levels if len(levels) <= BINS else values.quantile(torch.linspace(0, 1, BINS).double()).unique()
        parts.append(F.one_hot(torch.bucketize(values.contiguous(), edges)))
    return torch.cat(parts, 1).float()
