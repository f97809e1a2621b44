"""Each attribute's kind."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.ground import is_plain, one_ground
from flint_cli.data.samples import sample_indices
from flint_cli.engine.kinds import templates
from flint_cli.engine.kinds.frames import has_frame
from flint_cli.engine.kinds.surroundings import edge_density, is_surroundings
from flint_cli.engine.pool import Pool
from flint_cli.run.run import Run
from flint_cli.support.pooling import average_pool
from flint_cli.support.sharing import shared
from flint_cli.support.statistics import presence_levels

Kind = Literal["mark", "context", "object"]

ORDINARY_IMAGES = 96
SHAPE_IMAGES = 100
FEWEST_IMAGES = 6
# Parts of real things repeat by up to about 0.45 once aligned, and 0.15 in place.
LEAST_REPETITION = 0.55
LEAST_REPETITION_IN_PLACE = 0.28
# Outlines against a plain ground agree far more, and so does a mark there.
PLAIN_GROUND_ADDS = 0.22
# Where all images share the ground, the subject's outline is left out, and less is needed.
ONE_GROUND_ADDS = 0.18


class Sorter:
    def __init__(self, run: Run, pool: Pool):
        self.run = run
        self.pool = pool
        self.readout = pool.readout
        self.present = pool.readout.activations > presence_levels(pool.readout.activations)
        pixels = pool.pixels(torch.from_numpy(sample_indices(len(pool), ORDINARY_IMAGES, 0)))
        self.ground = one_ground(pixels)
        self.frames_are_usual = self._framed_share(pixels) > 0.6
        self.margin = PLAIN_GROUND_ADDS if is_plain(pixels) else 0
        if self.ground:
            self.margin = ONE_GROUND_ADDS

    def kinds(self) -> tuple[list[Kind], list[int]]:
        """Each attribute's, and the marks that are part of a frame."""
        attributes = range(self.run.attribute_count)
        found = list(shared(lambda j: self._judge(j, self._having(j)), attributes, "Sorting attributes"))
        frames = [j for j, kind in enumerate(found) if kind == "frame"]
        return ["mark" if kind == "frame" else kind for kind in found], frames

    def bearers(self, attribute: int, classes: list[int]) -> list[int]:
        """Those of `classes` in which a mark's attribute fires at the mark, or else the class that it was seen in.

        An attribute may fire at a watermark in one class, and at a hem in another.
        """
        having = self._having(attribute)
        homes = self.readout.predicted[having]
        seen = int(homes[: templates.IMAGES].mode().values)
        bearing = [c for c in classes if c == seen or self._judge(attribute, having[homes == c]) in ("mark", "frame")]
        return bearing or [seen]

    def place(self, attribute: int) -> list[int] | None:
        """The top, left, bottom and right, in cells, of a mark that always lies in one place on the set's ground."""
        strongest = self._having(attribute)[: templates.IMAGES]
        if not self.ground or len(strongest) < FEWEST_IMAGES:
            return None
        pixels = self.pool.pixels(strongest)
        cells = self.readout.cells([attribute], strongest)
        if not self._repeats_in_place(pixels, cells):
            return None
        footprint = templates.footprint(pixels, self.ground)
        covered = average_pool(footprint[None, None].float(), (cells.shape[1], cells.shape[2]))
        # A cell responds to more than its own pixels.
        near = F.max_pool2d(covered, 3, 1, 1)[0, 0] > 0
        if not cells[:, near].any():
            return None
        corners = near.nonzero()
        return corners.amin(0).tolist() + (corners.amax(0) + 1).tolist()

    def _judge(self, attribute: int, having: Tensor) -> Kind | Literal["frame"]:
        """By the rows `having` (n,), strongest first."""
        if self.run.scan.dead[attribute] or len(having) < FEWEST_IMAGES:
            return "object"
        strongest = having[: templates.IMAGES]
        pixels = self.pool.pixels(strongest)
        cells = self.readout.cells([attribute], strongest)
        if self._is_frame(pixels, cells):
            return "frame"
        if self._repeats(pixels, cells):
            return "mark"
        if self.ground:
            return "object"
        return "context" if is_surroundings(self.readout.cells([attribute], having[:SHAPE_IMAGES])) else "object"

    def _having(self, attribute: int) -> Tensor:
        """The rows that have an attribute, strongest first."""
        order = self.readout.activations[:, attribute].argsort(descending=True, stable=True)
        return order[: int(self.present[:, attribute].sum())]

    def _is_frame(self, pixels: Tensor, cells: Tensor) -> bool:
        return not self.frames_are_usual and edge_density(cells) > 1 and self._framed_share(pixels) >= 0.75

    def _framed_share(self, pixels: Tensor) -> float:
        return float(has_frame(pixels, self.ground).float().mean())

    def _repeats(self, pixels: Tensor, cells: Tensor) -> bool:
        kept = templates.originals(pixels)
        if int(kept.sum()) < FEWEST_IMAGES:
            return False
        pixels = pixels[kept]
        cells = cells[kept]
        if self._repeats_in_place(pixels, cells):
            return True
        return templates.repetition(pixels, cells, self.ground) >= LEAST_REPETITION + self.margin

    def _repeats_in_place(self, pixels: Tensor, cells: Tensor) -> bool:
        return templates.repetition_in_place(pixels, cells, self.ground) >= LEAST_REPETITION_IN_PLACE + self.margin
