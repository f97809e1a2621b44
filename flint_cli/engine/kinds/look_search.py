"""Finding a tint or blur that goes with a class, from the pixels: a look need not have an attribute of its own."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.engine.kinds.looks import Look, fit_look, oddness
from flint_cli.engine.pool import Pool
from flint_cli.support.sharing import shared

MOST_IMAGES = 1200
FITTED_TO = 48
FEWEST_IMAGES = 6
LEAST_SHARE = 0.04
# A look is a class's if it is this many times as common there as elsewhere.
LEAST_RATIO = 3
# Blurred is under this share of the usual sharpness. Photos with a soft subject stay above it.
BLURRED_BELOW = 0.7
# Of full colour. Skies and lamps tint an image's most contrary pixels by about 0.02.
GREY_WITHIN = 0.01
TINTED_ABOVE = 0.035


@dataclass(frozen=True)
class Sighting:
    """Of the pool's rows that were looked at in a class, those `having` a look (n,) and those `lacking` it."""

    class_index: int
    look: Look
    having: Tensor
    lacking: Tensor


def find_looks(pool: Pool) -> list[Sighting]:
    rows = _sample(pool)
    batches = rows.split(pool.images.batch_size)
    measures = torch.cat(list(shared(lambda batch: oddness(pool.pixels(batch)), batches, "Looking for tints and blur")))
    classes = pool.readout.classes[rows]
    found = []
    for c in classes.unique().tolist():
        inside = classes == c
        if inside.all() or int(inside.sum()) < FEWEST_IMAGES:
            continue
        odd = measures > _limits(measures[~inside])
        counts = odd[inside].sum(0)
        shares = counts / inside.sum()
        counts *= (
            (counts >= FEWEST_IMAGES) & (shares >= LEAST_SHARE) & (shares > LEAST_RATIO * odd[~inside].float().mean(0))
        )
        # The first measure is of blur. Neighbouring hues see one tint, so only the strongest is taken.
        for name, column in (("blur", 0), ("tint", 1 + int(counts[1:].argmax()))):
            if counts[column]:
                having = rows[inside & odd[:, column]]
                lacking = rows[inside & ~odd[:, column]]
                plain = lacking if len(lacking) >= 2 * FEWEST_IMAGES else rows[~odd[:, column]]
                look = fit_look(name, pool.pixels(_some(plain)), pool.pixels(_some(having)))
                found.append(Sighting(c, look, having, lacking))
    return found


def _limits(usual: Tensor) -> Tensor:
    """Above what (K,) each measure is odd, beside its `usual` values (N, K)."""
    limits = usual.median(0).values.clamp_min(0) + TINTED_ABOVE
    limits[0] = BLURRED_BELOW * usual[:, 0].median()
    limits[1] = -GREY_WITHIN
    return limits


def _sample(pool: Pool) -> Tensor:
    """As many rows of each class."""
    classes = pool.readout.classes
    present = classes.unique().tolist()
    each = max(MOST_IMAGES // len(present), 5 * FEWEST_IMAGES)
    return torch.cat([_some((classes == c).nonzero()[:, 0], each) for c in present])


def _some(rows: Tensor, count: int = FITTED_TO) -> Tensor:
    return rows[sample_indices(len(rows), count, 0)]
