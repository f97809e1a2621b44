"""The backgrounds of all classes as one cue, and the edit for training that gives a subject another."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues.augmentation import Augmentation, as_pixels
from flint_cli.cues.bench import Bench
from flint_cli.cues.cue import Cue, Kind
from flint_cli.regions.masks import Remembered
from flint_cli.regions.patches import as_bytes
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log, track

BACKDROPS = 512
FEWEST_SUBJECTS = 10
# A guessed mask keeps a rim of the old background, which speaks for the class. So the new ones lean the other way.
OWN_ODDS = 1 / 3
# The subject's edge may lie this far beyond its mask, as a share of the side.
RIM = 0.06
# A hole is filled from the same image, moved by these shares of its height and width. Sideways keeps the horizon.
SLIDES = ((0, 1 / 2), (0, 1 / 4), (0, -1 / 4), (1 / 2, 0), (1 / 4, 0), (-1 / 4, 0), (1 / 2, 1 / 2))
# With less of the image in its mask, the subject was probably missed. With more, there is nothing to swap.
SUBJECT_SHARES = (0.01, 0.9)


class AllBackgrounds(Cue):
    """Those of the `fair` classes are left as they are."""

    region: str = "backgrounds"
    kind: Kind = "context"
    class_index: int = 0
    class_name: str = ""
    fair: list[int] = []

    def words(self, run: Run) -> str:
        return "the background"

    def having(self, bench: Bench, rows: Tensor) -> None:
        return None

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation:
        return BackgroundSwap(bench, self, rows)


class BackgroundSwap(Augmentation):
    """The new backgrounds come from the images at the rows `donors` (n,)."""

    replaces = "context"

    def __init__(self, bench: Bench, cue: AllBackgrounds, donors: Tensor):
        self.bench = bench
        self.cue = cue
        self.donors = donors
        self.labels = bench.images.predictions.labels
        self._known_area = Remembered(self.area)

    def area(self, rows: Tensor) -> Tensor:
        """It is empty in an image whose subject is in doubt."""
        subject = self.bench.subject
        size = self.bench.run.preprocessing.size
        around = torch.zeros(len(rows), 1, *size, dtype=torch.bool)
        usable = subject.covered[rows] & ~torch.isin(self.labels[rows], torch.tensor(self.cue.fair))
        if usable.any() and (subject.source.established or subject.source.aligned):
            around[usable] = ~subject.tight(rows[usable]).cpu()
        elif usable.any():
            # The band may hold part of the subject, and the attributes know better.
            cells = self.bench.images.predictions.cells(self.cue.attributes, rows[usable]) > 0
            around[usable] = as_pixels(cells[:, None], size)
        return (around & can_swap(~around).view(-1, 1, 1, 1)).to(self.bench.run.device)

    def apply(self, pixels: Tensor, rows: Tensor, random: torch.Generator) -> Tensor:
        pictures, classes = self._backdrops
        own_odds = OWN_ODDS if self.bench.subject.source.source == "model" else 1.0
        chances = torch.where(self.labels[rows, None] == classes, own_odds, 1.0)
        drawn = torch.multinomial(chances, 1, generator=random)[:, 0]
        return torch.where(self._known_area(rows), pictures[drawn] / 255, pixels)

    @cached_property
    def _backdrops(self) -> tuple[Tensor, Tensor]:
        """uint8 (K, C, H, W), and their classes (K,). Each class gives about as many, and so do unlabelled images."""
        pool = self.bench.images
        batches = self.donors.split(pool.batch_size)
        areas = [self._known_area(rows) for rows in track(batches, "Finding the subject", len(batches))]
        shares = torch.cat([area.float().mean((1, 2, 3)).cpu() for area in areas])
        count = int((shares > 0).sum())
        if count < FEWEST_SUBJECTS:
            raise InputError(
                f"The subject is known in only {count} training images, so their backgrounds cannot be swapped. Give "
                "masks or boxes for more of them with --subject, and pass --download so that flint can learn the rest."
            )
        if count < len(shares):
            log.info(f"{len(shares) - count:,} of {len(shares):,} images keep their backgrounds.")
        kinds = self.labels[self.donors] + 1
        chances = shares / kinds.bincount(shares > 0).clamp_min(1)[kinds]
        rows = self.donors[torch.multinomial(chances, BACKDROPS, True, generator=torch.Generator().manual_seed(0))]
        filled = [as_bytes(backdrops(pool.pixels(part), ~self._known_area(part))) for part in rows.split(32)]
        return torch.cat(filled).to(self.bench.run.device), self.labels[rows]


def can_swap(subjects: Tensor) -> Tensor:
    """Which masks (N, 1, H, W) hold a subject, and leave something around it (N,)."""
    shares = subjects.flatten(1).float().mean(1)
    return (shares >= SUBJECT_SHARES[0]) & (shares <= SUBJECT_SHARES[1])


def backdrops(pixels: Tensor, subjects: Tensor) -> Tensor:
    """`pixels` (N, C, H, W) with their `subjects` (N, 1, H, W) painted over with their own background."""
    reach = round(RIM * max(subjects.shape[2:]))
    across = F.max_pool2d(subjects.float(), (1, 2 * reach + 1), 1, (0, reach))
    hole = F.max_pool2d(across, (2 * reach + 1, 1), 1, (reach, 0)) > 0
    mean = (pixels * ~hole).sum((2, 3), keepdim=True) / (~hole).sum((2, 3), keepdim=True).clamp_min(1)
    filled = torch.where(hole, mean, pixels)
    left = hole
    for down, sideways in SLIDES:
        shift = (round(down * pixels.shape[2]), round(sideways * pixels.shape[3]))
        usable = left & ~hole.roll(shift, (2, 3))
        filled = torch.where(usable, pixels.roll(shift, (2, 3)), filled)
        left = left & ~usable
    return filled
