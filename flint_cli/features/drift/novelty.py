"""Parts of field images that are unlike anything in the training images, so that no attribute was learnt for them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.experiment import FEWEST_IMAGES
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.drift.changes import Change, cohens_h, is_change
from flint_cli.run.run import Run
from flint_cli.run.scored import read_cells

# So many training images make the bank of known cells, as many others show what is usual, and twice as many are tried.
IMAGES = 200
# An image is new if its strangest cells are stranger than those of this share of the usual images.
USUAL = 0.95
STRANGEST = 3


@dataclass(frozen=True)
class Novelty:
    """For the field's `rows` (n,), how far each cell is from a known one (n, h, w), and which images are `new` (n,)."""

    change: Change
    rows: Tensor
    cells: Tensor
    new: Tensor


def find_novelty(run: Run, images: ImagePool) -> Novelty | None:
    order = images.audited_first
    field = order[: len(images.audited)][: 2 * IMAGES]
    training = order[len(images.audited) :]
    units = training if images.groups is None else images.groups[training]
    is_known = units.unique(return_inverse=True)[1] % 2 == 0
    known, usual = training[is_known][:IMAGES], training[~is_known][:IMAGES]
    if min(len(known), len(usual), len(field)) < 2 * FEWEST_IMAGES:
        return None
    bank = F.normalize(images.mapped(lambda pixels: read_cells(run, pixels), known).flatten(0, 2), dim=1)

    def distances(pixels: Tensor) -> Tensor:
        cells = F.normalize(read_cells(run, pixels).cpu(), dim=3)
        return torch.stack([1 - (image @ bank.T).amax(2) for image in cells])

    maps = [images.mapped(distances, rows, "Looking for what is new") for rows in (usual, field)]
    scores = [cells.flatten(1).topk(min(STRANGEST, cells[0].numel())).values.mean(1) for cells in maps]
    level = scores[0].quantile(USUAL, interpolation="higher")
    after = (scores[1] > level).float().mean()
    h = cohens_h(torch.tensor(1 - USUAL), after)
    if h < 0 or not is_change(h, (len(usual), len(field)), 1):
        return None
    change = Change(kind="new", attributes=[], before=round(1 - USUAL, 6), after=float(after), size=float(h))
    order = scores[1].argsort(descending=True)
    excess = (maps[1] - maps[0].flatten().quantile(USUAL)).clamp_min(0)
    return Novelty(change, field[order], excess[order], (scores[1] > level)[order])
