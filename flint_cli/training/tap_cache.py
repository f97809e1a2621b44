"""A frozen predictor's outputs, computed once and reused in every epoch."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from flint_cli.config.recipe import Recipe
from flint_cli.data.augment import balanced_draws, random_crops
from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.run.scan import read_images
from flint_cli.support.pooling import average_pool
from flint_cli.support.progress import log, track
from flint_cli.training.objective import Batch

HALF_MAX = torch.finfo(torch.float16).max


class TapCache:
    """One fp16 row per image and view (plain, and mirrored under `data.flip`): a small copy, then the taps.

    Rows that do not fit in `train.cache_mb` go to a nameless file, which vanishes with the process.
    Where the recipe or the disk rules that out, only f's predictions are kept.
    """

    @torch.no_grad()
    def __init__(self, model: Flint, images: ImageSet, recipe: Recipe, folder: Path | None):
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
        self.keeps_taps = not spilt or (recipe.train.spill == "disk" and spilt < room)
        self.file: IO[bytes] | None = None
        if not self.keeps_taps:
            log.info(f"The taps need {rows * self.row_bytes / 2**20:,.0f} MB, so each epoch recomputes them.")
        elif spilt:
            log.info(f"{spilt / 2**20:,.0f} MB of taps are beyond train.cache_mb and go to disk.")
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        held = held if self.keeps_taps else 0
        self.held = torch.empty(held, sum(self.widths), dtype=torch.float16, device=images.device)
        self.logits = torch.empty(rows, model.head.shape[1], device=images.device)
        for indices, pixels in images.batches("Running the predictor"):
            self._store(int(indices[0]), pixels)
        self.labels = images.labels
        if crops and self.keeps_taps:
            self._add_crops(crops, recipe.seed)
        # Training draws a sound row in place of one that is not finite.
        is_sound = self.logits.softmax(1).isfinite().all(1).view(-1, self.views).all(1)[: len(self.labels)]
        self.is_finite = is_sound[: len(images)].cpu()
        self.stand_ins = torch.arange(len(is_sound), device=is_sound.device).where(is_sound, is_sound.int().argmax())

    @property
    def predicted(self) -> Tensor:
        """f's class for each image, then each crop."""
        return self.logits[:: self.views][: len(self.labels)].argmax(1).cpu()

    def close(self) -> None:
        if self.file:
            self.file.close()

    def batch(self, indices: Tensor, flips: Tensor, labels: Tensor, blend: Tensor | None) -> Batch:
        """The rows of images `indices` (N,), mirrored where `flips` (N,) is set; `labels` and `blend` are (N,)."""
        rows = self.stand_ins[indices] * self.views
        rows = torch.where(flips, rows + 1, rows)
        pixels, *taps = self._fetch(rows)
        mirrored = self._fetch(rows ^ 1)[1:] if self.views == 2 else None
        return Batch(pixels, labels, blend, self.logits[rows], taps, mirrored)

    def taps(self, indices: Tensor) -> list[Tensor]:
        """Each tap (N, h, w, channels) of the images or crops at `indices` (N,), rounded as if it had been kept."""
        indices = self.stand_ins[indices].cpu()
        if self.keeps_taps:
            return self._fetch(indices * self.views)[1:]
        taps = self.model.predictor.tapped(self.images.pixels(indices))
        return [tap.clamp(-HALF_MAX, HALF_MAX).half().float() for tap in taps]

    @torch.no_grad()
    def readings(self, description: str) -> Iterator[tuple[Tensor, Reading]]:
        """Indices and readings of the whole set, without running f again if the taps were kept."""
        if not self.keeps_taps:
            yield from read_images(self.model, self.images, description)
            return
        chunks = self.images.chunks()
        for indices in track(chunks, description, len(chunks)):
            rows = indices * self.views
            yield indices, self.model.read(self.logits[rows], self._fetch(rows)[1:])

    def _add_crops(self, count: int, seed: int) -> None:
        """f can label any image, so random crops make up for a small set, above all in its rare classes."""
        random = torch.Generator().manual_seed(seed)
        sources = balanced_draws(self.predicted, count, random)
        chances = torch.rand(count, 4, generator=random)
        chunks = torch.arange(count).split(self.images.batch_size)
        for chunk in track(chunks, "Running the predictor on crops", len(chunks)):
            pixels = random_crops(self.images.pixels(sources[chunk]), chances[chunk])
            self._store(len(self.images) + int(chunk[0]), pixels)
        self.labels = torch.cat([self.labels, self.labels[sources]])

    def _store(self, first: int, pixels: Tensor) -> None:
        start = first * self.views
        if self.views == 2:
            pixels = torch.stack([pixels, pixels.flip(3)], 1).flatten(0, 1)
        logits, taps = self.model.predictor(pixels)
        self.logits[start : start + len(pixels)] = logits
        if not self.keeps_taps:
            return
        parts = [average_pool(pixels, self.model.decoder.size), *taps]
        rows = torch.cat([part.flatten(1) for part in parts], 1).clamp_(-HALF_MAX, HALF_MAX).half()
        fitting = min(max(len(self.held) - start, 0), len(rows))
        self.held[start : start + fitting] = rows[:fitting]
        if self.file:
            self.file.write(rows[fitting:].cpu().numpy().tobytes())

    def _fetch(self, rows: Tensor) -> list[Tensor]:
        found = self.held[rows] if self.file is None else torch.stack([self._row(row) for row in rows.tolist()])
        parts = zip(found.split(self.widths, 1), self.shapes, strict=True)
        return [part.float().reshape(len(rows), *shape) for part, shape in parts]

    def _row(self, row: int) -> Tensor:
        if row < len(self.held):
            return self.held[row]
        assert self.file
        self.file.seek((row - len(self.held)) * self.row_bytes)
        return torch.frombuffer(bytearray(self.file.read(self.row_bytes)), dtype=torch.float16).to(self.held.device)
