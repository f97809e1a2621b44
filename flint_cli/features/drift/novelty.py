"""Parts of field images that are unlike anything in the training images, so that no attribute was learnt for them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues import Bench, located, try_edit
from flint_cli.experiment import FEWEST_IMAGES, evenly
from flint_cli.features.drift.changes import MOST_CHANGES, SHOWN, DriftChange, Shown, cohens_h, is_change, some_of
from flint_cli.run.scored import read_cells

# So many training images make the bank of known cells, as many others show what is usual, and twice as many are tried.
IMAGES = 200
# An image is new if its strangest cells are stranger than those of this share of the usual images.
USUAL = 0.95
STRANGEST = 3


def find_novelty(bench: Bench) -> DriftChange | None:
    run, images = bench.run, bench.images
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
    strangest = scores[1].argsort(descending=True)[: int((scores[1] > level).sum())]
    excess = (maps[1] - maps[0].flatten().quantile(USUAL)).clamp_min(0)
    places = dict(zip(field.tolist(), excess, strict=True))
    new = field[strangest]
    lacking = ~images.is_of(images.audited)
    design = located(bench, new, lacking, lambda rows: torch.stack([places[row] for row in rows.tolist()]))
    indices = images.predictions.indices
    return DriftChange(
        kind="new",
        before=round(1 - USUAL, 6),
        after=float(after),
        size=float(h),
        reliance=try_edit(bench, design, MOST_CHANGES)[0],
        shown_before=some_of(images.training.predictions.indices),
        shown_after=[Shown(index=int(indices[row]), cells=places[row].tolist()) for row in evenly(new, SHOWN).tolist()],
        touched=new.tolist(),
    )
