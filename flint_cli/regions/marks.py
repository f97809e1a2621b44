"""Whether an attribute fires at a mark or a frame, and where exactly that lies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from flint_cli.data.appearance import is_ground, is_plain, one_ground
from flint_cli.experiment import ImagePool
from flint_cli.interpreter.regions import enlarge
from flint_cli.regions.masks import CENTRED, Subject, inside_band, shared_layout
from flint_cli.regions.repetition import IMAGES, find_repetition, originals

ORDINARY_IMAGES = 96
# A mark or a filter must be seen in so many images.
FEWEST_SIGHTINGS = 6
# An attribute is a frame's if this share of its images have one. Where most images do, a frame marks none of them.
FRAMED = 0.75
USUALLY_FRAMED = 0.6
# A frame's strip reaches this share of the side at most, and its pixels are this near to one colour.
DEEPEST = 0.25
EVEN_WITHIN = 0.03
# The line is a step of at least this much, along this share of the side.
STEP = 0.06
LINE_SHARE = 0.6


@dataclass(frozen=True)
class Mark:
    """The `rows` (n,) of images with a mark, and its `masks` (n, 1, H, W). A frame has no grey `pattern` (h, w)."""

    rows: Tensor
    masks: Tensor
    pattern: Tensor | None


class MarkFinder:
    """It looks in the training images where possible: that is where a mark and a class came to go together."""

    def __init__(self, images: ImagePool, subject: Callable[[], Subject]):
        self.images = images
        self.subject = subject
        self.found: dict[tuple[object, ...], Mark | None] = {}
        self.rows = images.rows_of(images.training)
        pixels = images.pixels(images.audited_first.flip(0)[:ORDINARY_IMAGES])
        self.background = one_ground(pixels)
        # Outlines on a plain background repeat from image to image, and so do the parts of centred subjects.
        self.is_regular = is_plain(pixels) or shared_layout(pixels) > CENTRED
        self.frames_are_usual = has_frame(pixels, self.background).float().mean() > USUALLY_FRAMED

    def strongest(self, attributes: list[int], class_index: int | None = None) -> Tensor:
        """The rows (n,) that have the attributes, strongest first, among all or those that are given one class."""
        predictions = self.images.predictions
        levels = predictions.level(attributes)[self.rows]
        order = levels.argsort(descending=True, stable=True)
        rows = self.rows[order[levels[order] > self.images.presence.level(attributes)]]
        return rows if class_index is None else rows[self.images.about(class_index).predicted[rows] == class_index]

    def lacking(self, attributes: list[int], class_index: int) -> Tensor:
        """Rows (n,) that lack the attributes: those of the class if there are enough, and else any."""
        has = self.images.having(attributes)
        rows = self.images.as_donors(has if has.all() else ~has)
        own = rows[self.images.about(class_index).classes[rows] == class_index]
        rows = own if len(own) >= 2 * FEWEST_SIGHTINGS else rows
        # The fainter half, since some that have a mark fall just short of counting.
        levels = self.images.predictions.level(attributes)[rows]
        return rows[levels <= levels.median()]

    def find(self, attributes: list[int], class_index: int | None = None, most: int = IMAGES) -> Mark | None:
        """The mark that the attributes fire at, in up to the `most` of their strongest images."""
        key = (*attributes, class_index, most)
        if key not in self.found:
            self.found[key] = self._find(attributes, self.strongest(attributes, class_index), most)
        return self.found[key]

    def _find(self, attributes: list[int], rows: Tensor, most: int) -> Mark | None:
        mark = self._repeated(attributes, rows[:most])
        if mark is None or mark.pattern is None or not self._is_the_subject(mark):
            return mark
        # An attribute is strongest where its mark happens to lie on the subject, so its other images decide.
        others = rows[IMAGES :: max(len(rows) // IMAGES, 1)]
        wider = self._repeated(attributes, torch.cat([rows[:IMAGES], others]))
        if wider is None or int((is_other := torch.isin(wider.rows, others)).sum()) < FEWEST_SIGHTINGS:
            return None
        return None if self._is_the_subject(Mark(wider.rows[is_other], wider.masks[is_other], None)) else mark

    def _repeated(self, attributes: list[int], rows: Tensor) -> Mark | None:
        """What the images at `rows` (n,) repeat where the attributes fire."""
        if len(rows) < FEWEST_SIGHTINGS:
            return None
        pixels = self.images.pixels(rows).cpu()
        cells = self.images.predictions.cells(attributes, rows)
        framed = has_frame(pixels, self.background)
        if not self.frames_are_usual and framed[:IMAGES].float().mean() >= FRAMED and _is_at_edge(cells, pixels):
            return Mark(rows[framed], frame_masks(pixels[framed]), None)
        kept = originals(pixels)
        if int(kept.sum()) < FEWEST_SIGHTINGS:
            return None
        usual = self.lacking(attributes, self.images.predictions[rows].commonest())[:IMAGES]
        found = find_repetition(
            pixels[kept], cells[kept], lambda: self.images.pixels(usual), self.background, self.is_regular
        )
        if found is None or int(found.have.sum()) < FEWEST_SIGHTINGS:
            return None
        return Mark(rows[kept][found.have], found.masks[found.have], found.pattern)

    def _is_the_subject(self, mark: Mark) -> bool:
        """A mark leaves the subject to be seen. A thing that is a whole subject is none, however it repeats."""
        subject = self.subject()
        known = subject.covered[mark.rows].nonzero()[:IMAGES, 0]
        if not subject.source.established or not len(known):
            return False
        rows = mark.rows[known]
        hidden = []
        for row, mask, whole in zip(rows.split(1), mark.masks[known, 0], subject.masks(rows)[:, 0], strict=True):
            things = [whole]
            if subject.objects:
                classes = subject.objects.present[row][0].nonzero()[:, 0].tolist()
                things = [part for c in classes for part in _parts_of(subject.objects.masks(row, c)[0, 0])]
            hidden.append(max((float(mask[thing].float().mean()) for thing in things if thing.any()), default=0.0))
        return bool(torch.tensor(hidden).quantile(0.75) > 0.5)


def _is_at_edge(cells: Tensor, pixels: Tensor) -> bool:
    """Whether `cells` (N, h, w) are denser in the outer band of images (N, C, H, W) than overall."""
    size = (pixels.shape[2], pixels.shape[3])
    heat = enlarge(cells, size).mean(0, keepdim=True)
    return bool(heat[~inside_band(size)].mean() > heat.mean())


def _parts_of(mask: Tensor) -> list[Tensor]:
    """The separate things (H, W) in a `mask` (H, W)."""
    things, count = ndimage.label(mask.numpy())
    return [torch.from_numpy(things == number) for number in range(1, count + 1)]


def has_frame(pixels: Tensor, background: list[float] | None = None) -> Tensor:
    """Which images (N, C, H, W) have a frame or a letterbox's bars, as (N,).

    That is an even strip along the edge that ends in a straight line, on two opposite sides.
    The set's own `background` beside a straight subject, such as a trouser leg, is none.
    """
    top, bottom, left, right = (depth > 0 for depth in _depths(pixels))
    framed = (top & bottom) | (left & right)
    return framed & ~is_ground(pixels.cpu(), background)[:, 0, 0] if background else framed


def frame_masks(pixels: Tensor) -> Tensor:
    """Masks (N, 1, H, W) of the strips of images (N, C, H, W), with their lines."""
    top, bottom, left, right = (torch.where(depth > 0, depth + 1, 0).view(-1, 1, 1, 1) for depth in _depths(pixels))
    rows = torch.arange(pixels.shape[2])[:, None]
    columns = torch.arange(pixels.shape[3])
    return (rows < top) | (rows.flip(0) < bottom) | (columns < left) | (columns.flip(0) < right)


def control_pixels(hosts: Tensor, masks: Tensor, stand_ins: Tensor) -> Tensor:
    """What (N, C, H, W) a control pastes into `hosts` within a mark's `masks` (N, 1, H, W): as a rule, `stand_ins`.

    Another image's strips would be a frame themselves, so in a frame's place the host is mirrored outwards.
    """
    controls = stand_ins.clone()
    for control, host, mask in zip(controls, hosts.cpu().numpy(), masks[:, 0].cpu().numpy(), strict=True):
        for rows, columns in ndimage.find_objects(~mask * 1):
            if not mask[rows, columns].any():
                depths = [(rows.start, len(mask) - rows.stop), (columns.start, len(mask.T) - columns.stop)]
                control.copy_(torch.from_numpy(np.pad(host[:, rows, columns], [(0, 0), *depths], "symmetric")))
    return controls


def _depths(pixels: Tensor) -> list[Tensor]:
    """The strip's depth (N,) at the top, bottom, left and right, or 0 where there is none."""
    pixels = pixels.cpu()
    turned = pixels.transpose(2, 3)
    return [_top_strip(side) for side in (pixels, pixels.flip(2), turned, turned.flip(2))]


def _top_strip(pixels: Tensor) -> Tensor:
    rows = pixels[:, :, : max(round(DEEPEST * pixels.shape[2]), 3)]
    colour = rows[:, :, :1].median(3, keepdim=True).values
    distance = (rows - colour).abs().amax(1)
    is_even = distance.mean(2) < EVEN_WITHIN
    depth = is_even.int().cumprod(1).sum(1)
    # Resampling smears the line over a row, so look at the one after.
    beyond = distance[torch.arange(len(rows)), (depth + 1).clamp_max(rows.shape[2] - 1)]
    return depth.where((depth < rows.shape[2]) & ((beyond > STEP).float().mean(1) > LINE_SHARE), 0)
