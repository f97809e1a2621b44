"""The subject's masks, how far they can be trusted, and the outer band that stands in for a background."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from flint_cli.support.devices import average_pool
from flint_cli.support.records import Record

# Parts that lie within this share of the image's side of each other are one thing.
TOUCHING = 0.06
# A thing smaller than this share of the largest is no part of the subject: it may be a logo or a timestamp.
MAIN_PART = 0.25

Locate = Callable[[Tensor], Tensor]
# The band's width, as a share of the image's side.
BAND = 0.15
# The mean correlation between two images' layouts. It is under 0.1 for photos, up to 0.3 for close-ups that are
# only centred, whose subject may reach the band, and 0.4 to 0.6 for chest X-rays.
ALIGNED = 0.35
CENTRED = 0.1


class SubjectSource(Record):
    """Only the `band` leaves the subject in doubt, and `doubt` says why nothing better was used.

    In `aligned` images, such as scans, the band is known to lie around the subject. `given` is the user's `--subject`,
    and `digest` that of its content. `lacked_model` says that the self-supervised model was wanted, and not at hand,
    and `looked` that it was asked.
    """

    source: Literal["annotations", "ground", "model", "band"]
    description: str
    doubt: str | None = None
    aligned: bool = False
    given: str | None = None
    digest: str | None = None
    lacked_model: bool = False
    looked: bool = False

    @property
    def fills_frame(self) -> bool:
        """Whether the model looked and saw no background, as in a texture, a scan or a close-up."""
        return self.source == "band" and self.looked

    @property
    def established(self) -> bool:
        return self.source != "band"


@dataclass(frozen=True)
class ObjectMasks:
    """Which classes (N, C) each image has boxes of. `masks` gives one class's (n, 1, H, W) for some rows (n,)."""

    present: Tensor
    masks: Callable[[Tensor, int], Tensor]


class Remembered(dict[int, Tensor]):
    """A function of some rows (n,) that gives a tensor (n, ...), and computes each row once."""

    def __init__(self, compute: Locate):
        self.compute = compute

    def __call__(self, rows: Tensor) -> Tensor:
        if missing := sorted(set(rows.tolist()) - set(self)):
            self.update(zip(missing, self.compute(torch.tensor(missing)), strict=True))
        return torch.stack([self[row] for row in rows.tolist()])


class Subject:
    """`locate` gives the masks (n, 1, H, W) of some rows (n,), and can do so for those that are `covered` (N,).

    An audit must not touch the subject, so a guessed mask is loose. A repair must not keep a rim, and takes it `tight`.
    A guess may fail in some images, and `trust` says in which of some rows (n,) it did not.
    """

    def __init__(
        self,
        source: SubjectSource,
        locate: Locate,
        covered: Tensor,
        tight: Locate | None = None,
        trust: Locate | None = None,
    ):
        self.source = source
        self.covered = covered
        self.masks = Remembered(lambda rows: locate(rows).cpu())
        self.tight = tight or self.masks
        self.is_trusted: Locate = trust or (lambda rows: covered[rows])
        self.objects: ObjectMasks | None = None

    def first_trusted(self, rows: Tensor, count: int) -> Tensor:
        """The first so many of `rows` (n,) whose masks can be trusted. It gives up after four times as many."""
        found = rows[:0]
        looked = 0
        while len(found) < count and looked < min(len(rows), 4 * count):
            batch = rows[looked : looked + count - len(found)]
            found = torch.cat([found, batch[self.is_trusted(batch)]])
            looked += len(batch)
        return found


def main_parts(masks: Tensor) -> Tensor:
    """`masks` (N, 1, H, W) without small, detached parts, and with their holes filled."""
    reach = max(round(TOUCHING * max(masks.shape[2:])), 1)
    kept = []
    for mask in masks[:, 0].cpu().numpy():
        things, _ = ndimage.label(ndimage.maximum_filter(mask, reach + 1), np.ones((3, 3)))
        areas = np.bincount(things[mask], minlength=things.max() + 1)
        kept.append(ndimage.binary_fill_holes(mask & (areas >= MAIN_PART * areas.max())[things]))
    return torch.from_numpy(np.stack(kept))[:, None]


def border(planes: Tensor) -> Tensor:
    """The outermost values (..., n) of `planes` (..., H, W)."""
    return torch.cat([planes[..., 0, :], planes[..., -1, :], planes[..., 0], planes[..., -1]], -1)


def inside_band(size: tuple[int, int]) -> Tensor:
    """A mask (1, 1, H, W) of all but the band."""
    rows, columns = (max(round(BAND * side), 1) for side in size)
    mask = torch.zeros(1, 1, *size, dtype=torch.bool)
    mask[..., rows:-rows, columns:-columns] = True
    return mask


def are_aligned(pixels: Tensor) -> bool:
    """Whether images (N, C, H, W) share one layout, as scans that were framed around their subject do."""
    return shared_layout(pixels) > ALIGNED


def shared_layout(pixels: Tensor) -> float:
    """The mean correlation between the layouts of two of the images (N, C, H, W)."""
    layouts = average_pool(pixels.cpu().mean(1, keepdim=True), (16, 16))[:, 0]
    # A bright sky over dark land is no alignment, so only differences along a row count.
    layouts = F.normalize((layouts - layouts.mean(2, keepdim=True)).flatten(1))
    count = len(layouts)
    return float((layouts @ layouts.T).triu(1).sum()) / max(count * (count - 1) / 2, 1)
