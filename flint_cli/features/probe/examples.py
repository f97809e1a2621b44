"""Finding what a few example images have in common, in the classifier's own features.

Nobody says where in the examples the thing lies. So an image is described by each channel's peak, wherever that is,
and compared with the examples by how those peaks depart from a usual image's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.experiment.pool import ImagePool
from flint_cli.features.probe.matches import Matches
from flint_cli.run.run import Run
from flint_cli.run.scored import read_cells

POOL = 200
MOST_SEARCHED = 5000
# What the examples lack says less about the thing than what they have.
LACKING = 0.4


def find_by_examples(run: Run, images: ImagePool, pixels: Tensor) -> tuple[Matches, Tensor]:
    """The matches for examples (k, C, H, W), and where the thing seems to lie in the examples (k, h, w)."""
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
