"""Searching images for a thing, by a few examples of it or by a phrase."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.experiment import ImagePool
from flint_cli.features.naming import phrase_maps
from flint_cli.run.run import Run
from flint_cli.run.scored import read_cells

POOL = 200
MOST_SEARCHED = 5000
# What the examples lack says less about the thing than what they have.
LACKING = 0.4
# The naming model takes ten times as long over an image as a small classifier does.
MOST_DESCRIBED = 600
# An image's score is the mean of its best cells.
BEST_CELLS = 3


@dataclass(frozen=True)
class Matches:
    """How well the thing fits the images at sorted `rows` (n,): as a whole (n,), and in their `cells` (n, h, w)."""

    rows: Tensor
    fit: Tensor
    cells: Tensor


def find_by_examples(run: Run, images: ImagePool, pixels: Tensor) -> tuple[Matches, Tensor]:
    """The matches for examples (k, C, H, W), and where the thing seems to lie in the examples (k, h, w).

    Nobody says where that is. So an image is described by each channel's peak in the classifier's own features,
    wherever that is, and compared with the examples by how those peaks depart from a usual image's.
    """
    pool = images.mapped(lambda own: read_cells(run, own), images.audited_first[:POOL])
    usual = pool.amax((1, 2))
    spread = usual.std(0, correction=0)
    spread = spread + 0.1 * spread.mean() + 1e-12

    def departures(own: Tensor) -> Tensor:
        """Of each cell (n, h, w, D) from a usual image's peaks."""
        return (read_cells(run, own).cpu() - usual.mean(0)) / spread

    examples = torch.cat([departures(batch) for batch in pixels.split(images.batch_size)])
    weights = F.leaky_relu(examples.amax((1, 2)).mean(0), LACKING)

    # Padding makes the cells at the edge stand out in every image.
    typical = (pool.median(0).values - usual.mean(0)) / spread

    def places(cells: Tensor) -> Tensor:
        return (cells - typical) @ weights.clamp_min(0).square()

    def fit_and_places(own: Tensor) -> Tensor:
        cells = departures(own)
        return torch.cat([F.normalize(cells.amax((1, 2))) @ weights[:, None], places(cells).flatten(1)], 1)

    rows = images.audited_first[:MOST_SEARCHED].sort().values
    found = images.mapped(fit_and_places, rows, "Looking for it")
    return Matches(rows, found[:, 0], found[:, 1:].unflatten(1, examples.shape[1:3])), places(examples)


def find_by_words(run: Run, images: ImagePool, phrases: list[str], namer: str) -> list[Matches]:
    rows = images.balanced(MOST_DESCRIBED).sort().values
    sets = [own.subset(indices.numpy()) for own, indices in images.parts(rows)]
    maps = phrase_maps(run, sets, phrases, namer)
    fits = maps.flatten(2).topk(min(BEST_CELLS, maps[0, 0].numel())).values.mean(2)
    return [Matches(rows, fit, cells) for fit, cells in zip(fits.unbind(1), maps.unbind(1), strict=True)]
