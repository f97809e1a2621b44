"""What the head sees of an image: nothing in it was tuned on the labels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.phrases import shipped_phrases
from flint_cli.embeddings.vectors import Embedder

# All are among the phrases whose vectors ship with flint.
PLACES = (
    *("sea", "lake", "beach", "forest", "meadow", "desert", "mountains", "snow", "farmland", "garden", "sky"),
    *("street", "living room", "office"),
)
FILTERS = 96
FILTER_SIDE = 5
BATCH = 256


def described(embedders: list[Embedder], parts: list[tuple[ImageSet, Tensor]]) -> tuple[Tensor, Tensor | None]:
    """The vectors (N, D) of each set's images at some indices (n,), and any `background_scores`."""
    vectors = [torch.cat([embedder.vectors(*part) for part in parts]) for embedder in embedders]
    return _side_by_side(vectors), background_scores(vectors[0]) if embedders[0].knows_words else None


def background_scores(vectors: Tensor) -> Tensor:
    """How like each kind of place (N, K) the images with SigLIP's `vectors` (N, D) are, beside the other kinds."""
    places = shipped_phrases([f"a photo of {place}" for place in PLACES])
    return vectors @ (places[1:] - places[0]).T


def plain_vectors(sketches: np.ndarray) -> Tensor:
    """Vectors (N, D) with no helper model: coarse colours, and pooled random filters (Saxe et al. 2011)."""
    filters = torch.randn(FILTERS, 1, FILTER_SIDE, FILTER_SIDE, generator=torch.Generator().manual_seed(0))
    filters -= filters.mean((2, 3), keepdim=True)
    greys = torch.from_numpy(sketches["grey"].copy())[:, None].split(BATCH)
    shapes = torch.cat([F.max_pool2d(F.conv2d(grey / 255, filters), 10, 9).relu().sqrt() for grey in greys])
    colours = F.avg_pool2d(torch.from_numpy(sketches["colours"].copy()).permute(0, 3, 1, 2) / 255, 2)
    return _side_by_side([shapes.flatten(1), colours.flatten(1)])


def _side_by_side(parts: list[Tensor]) -> Tensor:
    """The `parts`, each (N, D), centred and with the same total variance."""
    centred = [part - part.mean(0) for part in parts]
    return torch.cat([part / part.square().sum(1).mean().sqrt().clamp_min(1e-6) for part in centred], 1)
