"""A trait that an audit has scored in some images, as a repair reads it in any others."""

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues.augmentation import Augmentation, Recolouring
from flint_cli.cues.bench import Bench
from flint_cli.cues.traits.candidates import Description
from flint_cli.cues.traits.search import PROPOSERS, fitted
from flint_cli.cues.traits.trait import Trait
from flint_cli.embeddings.vectors import embedder_for
from flint_cli.support.errors import InputError

# Training images that a trait is fitted to, beside any that it is asked about.
FITTED = 480
# Its scores are linear in the vectors, so this only steadies the fit.
PENALTY = 1e-4


class KnownTrait(Trait):
    """It has these `scores` in the images at these `indices` of their `splits`."""

    region: str = "known trait"
    splits: list[str]
    indices: list[int]
    scores: list[float]

    def having(self, bench: Bench, rows: Tensor) -> Tensor:
        return (self._from_vectors(bench, rows) if self.source in ("words", "group") else self._fitted(bench, rows)) > 0

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation | None:
        return Recolouring() if self.source == "appearance" else None

    def _fitted(self, bench: Bench, rows: Tensor) -> Tensor:
        pool = bench.images
        is_training = pool.is_of(pool.training)
        every = torch.cat([rows, pool.balanced(FITTED, among=is_training)]).unique()
        labels = pool.about(self.class_index).labels[every]
        learnt = is_training[every] & (labels >= 0)
        for one in PROPOSERS[self.source](Description(bench, every, None, {})):
            if one.name == self.name:
                scores, _ = fitted(one, labels == self.class_index, learnt, pool.units[every])
                return scores[torch.searchsorted(every, rows)]
        raise InputError(f"The classifier relies on {self.name}, which some of these images do not have.")

    def _from_vectors(self, bench: Bench, rows: Tensor) -> Tensor:
        """Other images would cluster differently, so the known scores are carried over by a regression."""
        embedder = embedder_for(bench.run, download=False)
        vectors = Description(bench, rows, embedder, {}).vectors
        if embedder is None or vectors is None:
            raise InputError(f"flint lacks the model that sees {self.name}. Add --download.")
        own = {one: np.array(self.splits) == one.split for one in (bench.images.audited, bench.images.training)}
        indices = {one: torch.tensor(self.indices)[chosen] for one, chosen in own.items() if chosen.any()}
        known = torch.cat([embedder.vectors(one.images, chosen) for one, chosen in indices.items()])
        scores = torch.cat([torch.tensor(self.scores).double()[chosen] for chosen in own.values()])
        centred = (known - known.mean(0)).double()
        inner = centred.T @ centred + PENALTY * torch.eye(known.shape[1])
        direction = torch.linalg.solve(inner, centred.T @ (scores - scores.mean()))
        return (vectors - known.mean(0)).double() @ direction + scores.mean()
