"""How alike two runs' attributes are, judged on the same images."""

from collections.abc import Iterable

import torch
from torch import Tensor

from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import resize_grid

# Coarse, so that a part still matches when its map has moved by a cell.
GRID = (5, 5)


@torch.no_grad()
def similarity(old: Flint, new: Flint, batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """The correlation (J_old, J_new) of maps, or of values if a run has none; 0 for a constant attribute.

    Each batch holds the same images as each run's pixels.
    """
    count = 0
    split = len(old.head)
    total = torch.zeros(split + len(new.head), dtype=torch.float64)
    products = torch.zeros(len(total), len(total), dtype=torch.float64)
    for pair in batches:
        parts = []
        for model, pixels in zip((old, new), pair, strict=True):
            attributes = model.attributes_of(pixels)
            if attributes.maps is not None and old.has_maps and new.has_maps:
                parts.append(resize_grid(attributes.maps.cpu(), GRID).flatten(0, 2))
            else:
                parts.append(attributes.values.cpu())
        rows = torch.cat(parts, 1).double()
        count = count + len(rows)
        total = total + rows.sum(0)
        products = products + rows.T @ rows
    covariance = products / count - torch.outer(total, total) / count**2
    spread = covariance.diagonal().clamp_min(1e-12).sqrt()
    return (covariance / torch.outer(spread, spread))[:split, split:].float()
