"""A frozen predictor's outputs, computed once and reused in every epoch."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from flint_cli.classifiers.quick_pass import quick_pass, tap_margin
from flint_cli.config.recipe import Recipe
from flint_cli.data.augment import balanced_draws, random_crops
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import UNLABELLED, sample_indices
from flint_cli.features.fit.objective import Batch
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.run.predictions import Predictions, check_finite, read_images
from flint_cli.support.devices import average_pool
from flint_cli.support.distributed import all_agree
from flint_cli.support.progress import log
from flint_cli.support.sharing import portable, shared

HALF_MAX = torch.finfo(torch.float16).max
COPIED_ROWS = 64
BATCH = 32


class TapCache:
    """One fp16 row per image and view (plain, and mirrored under `data.flip`): a small copy, then the taps.

    Rows that do not fit in `train.cache_mb` go to a nameless file, which vanishes with the process.
    Where the recipe or the disk rules that out, only f's predictions are cached.
    An `earlier` cache, of the first of these images, spares f those.
    """

    @torch.no_grad()
    def __init__(
        self, model: Flint, images: ImageSet, recipe: Recipe, folder: Path | None, earlier: "TapCache | None" = None
    ):
        self.model = model
        self.images = images
        self.views = 2 if recipe.data.flip else 1
        self.shapes = [(model.decoder.channels, *model.decoder.size)]
        self.shapes += [(*tap.grid, tap.channels) for tap in model.predictor.taps]
        self.widths = [math.prod(shape) for shape in self.shapes]
        crops = max(recipe.train.min_images - len(images), 0)
        rows = (len(images) + crops) * self.views
        self.row_bytes = 2 * sum(self.widths)
        held = min(rows, recipe.train.cache_mb * 2**20 // self.row_bytes)
        spilt = (rows - held) * self.row_bytes
        room = shutil.disk_usage(folder or tempfile.gettempdir()).free / 2
        # Every process must choose alike, whatever its own disk.
        self.keeps_taps = not spilt or all_agree(recipe.train.spill == "disk" and spilt < room)
        self.file: IO[bytes] | None = None
        if not self.keeps_taps:
            log.info(f"The features need {rows * self.row_bytes / 2**20:,.0f} MB, so each epoch recomputes them.")
        elif spilt:
            log.info(f"{spilt / 2**20:,.0f} MB of features exceed train.cache_mb, so they are cached on disk.")
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        held = held if self.keeps_taps else 0
        self.held = torch.empty(held, sum(self.widths), dtype=torch.float16, device=images.device)
        self.logits = torch.empty(rows, model.head.shape[1], device=images.device)
        self.stored = 0
        # Taps that are recomputed in fp32 must match the logits that are cached.
        self.margin = tap_margin(model.predictor, images, recipe) if self.keeps_taps else None
        known = self._copy(earlier) if earlier and earlier.keeps_taps else 0
        for found in images.mapped(lambda at, x: self._outputs(x, images.labels[at]), "Running the predictor", known):
            self._store(*found)
        self.labels = images.labels
        if crops and self.keeps_taps:
            self._add_crops(crops, recipe.seed)
        chances = model.predictor.task.chances(self.logits)
        is_sound = chances.isfinite().all(1).view(-1, self.views).all(1)[: len(self.labels)]
        check_finite(is_sound[: len(images)], torch.arange(len(images)), images)
        # A crop is flint's own doing, so training draws a sound row in place of one that is not finite.
        self.stand_ins = torch.arange(len(is_sound), device=is_sound.device).where(is_sound, is_sound.int().argmax())

    @property
    def predicted(self) -> Tensor:
        """f's class for each image, then each crop."""
        return self.logits[:: self.views][: len(self.labels)].argmax(1).cpu()

    def sample(self, most: int) -> tuple[Tensor, ...]:
        """The indices of up to the `most` images and crops, in batches."""
        return torch.from_numpy(sample_indices(len(self.labels), most, 0)).split(BATCH)

    def centred_logits(self, indices: Tensor) -> Tensor:
        """f's logits (N, C) for the images or crops at `indices`, less their mean where a softmax ignores it."""
        logits = self.logits[self.stand_ins[indices] * self.views].nan_to_num(neginf=-1e3, posinf=1e3)
        return logits - logits.mean(1, keepdim=True) if self.model.predictor.task.has_one_answer else logits

    def batch(self, indices: Tensor, flips: Tensor, labels: Tensor, blend: Tensor | None) -> Batch:
        """The rows of images `indices` (N,), mirrored where `flips` (N,) is set; `labels` and `blend` are (N,).

        With all of them on the device, and no rows on disk, nothing here waits for it.
        """
        rows = self.stand_ins[indices] * self.views
        rows = torch.where(flips, rows + 1, rows)
        pixels, *taps = self._fetch(rows)
        return Batch(pixels, labels, blend, self.logits[rows], taps)

    def taps(self, indices: Tensor) -> list[Tensor]:
        """Each tap (N, h, w, channels) of the images or crops at `indices` (N,), rounded as if it had been cached."""
        indices = self.stand_ins[indices].cpu()
        if self.keeps_taps:
            return self._fetch(indices * self.views)[1:]
        taps = self.model.predictor.tapped(self.images.pixels(indices))
        return [tap.clamp(-HALF_MAX, HALF_MAX).half().float() for tap in taps]

    @torch.no_grad()
    def reading(self, indices: Tensor) -> Reading:
        """Of the images at `indices` (N,), without running f again if the taps were cached."""
        if not self.keeps_taps:
            return self.model(self.images.pixels(indices))
        rows = indices * self.views
        return self.model.read(self.logits[rows], self._fetch(rows)[1:])

    def readings(self, description: str) -> Iterable[Predictions]:
        """Predictions for each batch of the whole set."""
        if not self.keeps_taps:
            return read_images(self.model, self.images, description)
        return shared(
            lambda at: Predictions.of(at, self.images.targets[at], self.reading(at)), self.images.chunks(), description
        )

    def _copy(self, earlier: "TapCache") -> int:
        """Take over the images' rows, but not the crops'. Returns how many images that is."""
        for rows in torch.arange(len(earlier.images) * self.views).split(COPIED_ROWS):
            self._store(earlier.logits[rows], earlier._rows(rows))
        return len(earlier.images)

    def _add_crops(self, count: int, seed: int) -> None:
        """f can label any image, so random crops make up for a small set, above all in its rare classes."""
        random = torch.Generator().manual_seed(seed)
        sources = balanced_draws(self.predicted, count, random)
        chances = torch.rand(count, 4, generator=random)

        def run(chunk: Tensor) -> tuple[Tensor, Tensor]:
            pixels = random_crops(self.images.pixels(sources[chunk]), chances[chunk])
            return self._outputs(pixels, torch.full((len(chunk),), UNLABELLED, device=pixels.device))

        for found in shared(run, torch.arange(count).split(self.images.batch_size), "Running the predictor on crops"):
            self._store(*found)
        self.labels = torch.cat([self.labels, self.labels[sources]])

    def _outputs(self, pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, C) and rows (n, width) for each view of `pixels` (N, C, H, W) with `labels` (N,)."""
        if self.views == 2:
            pixels = torch.stack([pixels, pixels.flip(3)], 1).flatten(0, 1)
        logits, taps = quick_pass(self.model.predictor, self.margin, pixels, labels.repeat_interleave(self.views))
        if not self.keeps_taps:
            return portable(logits), torch.empty(0)
        parts = [average_pool(pixels, self.model.decoder.size), *taps]
        rows = torch.cat([part.flatten(1) for part in parts], 1).clamp_(-HALF_MAX, HALF_MAX).half()
        return portable(logits), portable(rows)

    def _store(self, logits: Tensor, rows: Tensor) -> None:
        start = self.stored
        self.stored += len(logits)
        self.logits[start : self.stored] = logits
        if not self.keeps_taps:
            return
        fitting = min(max(len(self.held) - start, 0), len(rows))
        self.held[start : start + fitting] = rows[:fitting]
        if self.file:
            self.file.write(rows[fitting:].cpu().numpy().tobytes())

    def _fetch(self, rows: Tensor) -> list[Tensor]:
        parts = zip(self._rows(rows).split(self.widths, 1), self.shapes, strict=True)
        return [part.float().reshape(len(rows), *shape) for part, shape in parts]

    def _rows(self, rows: Tensor) -> Tensor:
        return self.held[rows] if self.file is None else torch.stack([self._row(row) for row in rows.tolist()])

    def _row(self, row: int) -> Tensor:
        if row < len(self.held):
            return self.held[row]
        assert self.file
        self.file.seek((row - len(self.held)) * self.row_bytes)
        return torch.frombuffer(bytearray(self.file.read(self.row_bytes)), dtype=torch.float16).to(self.held.device)
