"""What is known of some images apart from the classifier, which is all that a trait may be read from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues.bench import Bench
from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.vectors import Embedder

# In the order in which they name a cause that several of them see: the plainest first.
Source = Literal["column", "words", "appearance", "file", "group"]


@dataclass(frozen=True)
class Candidate:
    """Something to tell a class by: `features` (n, D) that are fitted to it, or with an `opposite` one score (n, 1).

    A high score then stands for the `name`, and a low one for the `opposite`.
    """

    name: str
    source: Source
    features: Tensor
    opposite: str | None = None


@dataclass(frozen=True, eq=False)
class Description:
    """Of the images at the sorted `rows` (n,) of a bench. `phrases` are the user's, each with its description."""

    bench: Bench
    rows: Tensor
    embedder: Embedder | None
    phrases: dict[str, str]

    @cached_property
    def parts(self) -> list[tuple[ImageSet, Tensor]]:
        """Each set that they come from, with their indices (m,) in it."""
        pool = self.bench.images
        parts = [(one.images, one.predictions.indices[torch.isin(pool.rows_of(one), self.rows)]) for one in pool.splits]
        return [(images, indices) for images, indices in parts if len(indices)]

    @cached_property
    def vectors(self) -> Tensor | None:
        """The helper model's (n, D)."""
        embedder = self.embedder
        return torch.cat([embedder.vectors(*part) for part in self.parts]) if embedder else None

    def column(self, heading: str) -> np.ndarray:
        """A table's texts (n,), which are empty where a set lacks the column."""
        samples = [images.samples.subset(indices.numpy()) for images, indices in self.parts]
        blank = [np.full(len(part), "", object) for part in samples]
        known = [part.columns[heading][part.rows] if heading in part.columns else None for part in samples]
        return np.concatenate([none if own is None else own for own, none in zip(known, blank, strict=True)])
