"""Each attribute's kind."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.engine.kinds import templates
from flint_cli.engine.kinds.frames import has_frame
from flint_cli.engine.kinds.looks import Look, Ordinary, fit_look
from flint_cli.engine.kinds.surroundings import edge_density, is_surroundings
from flint_cli.engine.pool import Pool
from flint_cli.run.run import Run
from flint_cli.support.progress import track
from flint_cli.support.statistics import presence_levels

Kind = Literal["mark", "context", "object"]

ORDINARY_IMAGES = 96
SHAPE_IMAGES = 100
LOOK_IMAGES = 48
FEWEST_IMAGES = 6
# Parts of real things repeat by up to about 0.5, and pasted ones by 0.7 or more.
LEAST_REPETITION = 0.6
# A look must raise the attribute, on images that lack it, this share of the way to its usual level.
LEAST_INDUCED = 0.5


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    look: Look | None = None


class Sorter:
    def __init__(self, run: Run, pool: Pool):
        self.run = run
        self.pool = pool
        self.readout = pool.readout
        self.present = pool.readout.activations > presence_levels(pool.readout.activations)
        pixels = pool.pixels(torch.from_numpy(sample_indices(len(pool), ORDINARY_IMAGES, 0)))
        self.ordinary = Ordinary(pixels)
        self.frames_are_usual = bool(has_frame(pixels).float().mean() > 0.6)

    def verdicts(self) -> list[Verdict]:
        attributes = range(self.run.attribute_count)
        return [self.verdict(j) for j in track(attributes, "Sorting attributes", len(attributes))]

    def verdict(self, attribute: int) -> Verdict:
        having = self._having(attribute)
        if self.run.scan.dead[attribute] or len(having) < FEWEST_IMAGES:
            return Verdict("object")
        strongest = having[: templates.IMAGES]
        pixels = self.pool.pixels(strongest)
        for name in self.ordinary.oddities(pixels):
            if look := self._look_behind(attribute, name):
                return Verdict("mark", look)
        cells = self.readout.cells([attribute], strongest)
        if self._is_frame(pixels, cells) or templates.repetition(pixels, cells) >= LEAST_REPETITION:
            return Verdict("mark")
        return Verdict(
            "context" if is_surroundings(self.readout.cells([attribute], having[:SHAPE_IMAGES])) else "object"
        )

    def _having(self, attribute: int) -> Tensor:
        """The rows that have an attribute, strongest first."""
        order = self.readout.activations[:, attribute].argsort(descending=True, stable=True)
        return order[: int(self.present[:, attribute].sum())]

    def _is_frame(self, pixels: Tensor, cells: Tensor) -> bool:
        return not self.frames_are_usual and edge_density(cells) > 1 and bool(has_frame(pixels).float().mean() >= 0.75)

    @torch.no_grad()
    def _look_behind(self, attribute: int, name: str) -> Look | None:
        """The look of the attribute's images, if giving it to other images makes the attribute fire on them."""
        having = self._having(attribute)[:LOOK_IMAGES]
        lacking = (~self.present[:, attribute]).nonzero()[:, 0]
        if len(lacking) < FEWEST_IMAGES:
            return None
        # Its own class has the right colours to start from.
        alike = lacking[self.readout.classes[lacking] == self.readout.classes[having].mode().values]
        plain = _some(alike if len(alike) >= templates.IMAGES else lacking, LOOK_IMAGES)
        look = fit_look(name, self.pool.pixels(plain), self.pool.pixels(having))
        tried = _some(lacking, templates.IMAGES)
        levels = self.readout.activations[:, attribute]
        induced = self.run.model.attributes_of(look.apply(self.pool.pixels(tried))).values[:, attribute].cpu()
        gap = levels[self.present[:, attribute]].median() - levels[tried].median()
        return look if induced.median() - levels[tried].median() >= LEAST_INDUCED * gap else None


def _some(rows: Tensor, count: int) -> Tensor:
    return rows[sample_indices(len(rows), count, 0)]
