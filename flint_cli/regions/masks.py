"""The subject's masks, and how far they can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from flint_cli.support.records import Record

# Parts that lie within this share of the image's side of each other are one thing.
TOUCHING = 0.06
# A thing smaller than this share of the largest is no part of the subject: it may be a logo or a timestamp.
MAIN_PART = 0.25

Locate = Callable[[Tensor], Tensor]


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
class Objects:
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
        self.objects: Objects | None = None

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


def parts_of(mask: Tensor) -> list[Tensor]:
    """The separate things (H, W) in a `mask` (H, W)."""
    things, count = ndimage.label(mask.numpy())
    return [torch.from_numpy(things == number) for number in range(1, count + 1)]


def border(planes: Tensor) -> Tensor:
    """The outermost values (..., n) of `planes` (..., H, W)."""
    return torch.cat([planes[..., 0, :], planes[..., -1, :], planes[..., 0], planes[..., -1]], -1)
