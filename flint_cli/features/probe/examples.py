"""Finding what a few example images have in common, in the classifier's own features.

Nobody says where in the examples the thing lies. So each of their cells is tried as a detector, and those are kept
that fire on the other examples more than on images at large (Singh et al., 2012; Hariharan et al., 2012).
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.audit import AuditImages
from flint_cli.run.cells import read_cells
from flint_cli.run.run import Run

POOL = 400
MOST_EXAMPLES = 40
MOST_SEARCHED = 5000
SHRINKAGE = 0.3
SEEDS = 3
# Each example gives a detector this many cells.
CELLS = 3
ROUNDS = 2


@dataclass(frozen=True)
class Whitening:
    """Without it, all cells are alike in the few directions in which the features vary most."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, cells: Tensor) -> "Whitening":
        flat = cells.flatten(0, -2)
        variances, axes = torch.linalg.eigh(torch.atleast_2d(flat.T.cov()))
        return cls(flat.mean(0), axes / (variances + SHRINKAGE * variances.mean() + 1e-12).sqrt())

    def __call__(self, cells: Tensor) -> Tensor:
        """Unit vectors (..., D) for `cells` (..., D)."""
        return F.normalize((cells.cpu() - self.mean) @ self.matrix, dim=-1)


def find_by_examples(run: Run, images: AuditImages, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Some rows (n,), how well the thing fits their cells (n, h, w), and how well those of the examples (k, h, w)."""
    pool = images.mapped(lambda own: read_cells(run, own), images.audited_first[:POOL], "Reading images")
    whiten = Whitening.of(pool)
    examples = whiten(read_cells(run, pixels[:MOST_EXAMPLES]))
    detector = shared_direction(examples.flatten(1, 2), whiten(pool).flatten(1, 2))
    rows = images.audited_first[:MOST_SEARCHED].sort().values
    maps = images.mapped(lambda own: whiten(read_cells(run, own)) @ detector, rows, "Looking for it")
    return rows, maps, examples @ detector


def shared_direction(examples: Tensor, pool: Tensor) -> Tensor:
    """A detector (D,) for what the cells of the `examples` (k, cells, D) share, and those of the `pool` lack."""
    seeds = examples.flatten(0, 1)
    owners = torch.arange(len(examples)).repeat_interleave(examples.shape[1])
    standing = _standing(seeds, examples, pool)
    if len(examples) > 1:
        standing[owners, torch.arange(len(seeds))] = torch.nan
    detectors = seeds[standing.nanmean(0).topk(min(SEEDS * len(examples), len(seeds))).indices]
    for _ in range(ROUNDS):
        best = (examples @ detectors.T).topk(min(CELLS, examples.shape[1]), dim=1).indices
        chosen = examples[torch.arange(len(examples))[:, None, None], best]
        detectors = F.normalize(chosen.mean((0, 1)), dim=1)
    kept = _standing(detectors, examples, pool).mean(0).topk(min(SEEDS, len(detectors))).indices
    return F.normalize(detectors[kept].mean(0), dim=0)


def _standing(detectors: Tensor, examples: Tensor, pool: Tensor) -> Tensor:
    """How far each example's best cell is above a usual image's (k, M), in deviations, for `detectors` (M, D)."""
    own, usual = (torch.stack([(image @ detectors.T).amax(0) for image in cells]) for cells in (examples, pool))
    return (own - usual.mean(0)) / usual.std(0, correction=0).clamp_min(1e-6)
