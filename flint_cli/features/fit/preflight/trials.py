"""A classifier's answers to a sample of the images under other settings. Nothing is computed twice."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.data.transforms import Transformed
from flint_cli.support.devices import is_out_of_memory
from flint_cli.support.files import Json

# The predictor and its preprocessing, with these changes to the recipe.
Build = Callable[[Json], tuple[Predictor, Preprocessing]]


class Trials:
    """Rows are positions in `images`, which are all readable as they are."""

    def __init__(self, images: ImageSet, build: Build, classes: int):
        self.images = images
        self.build = build
        self.classes = classes
        self._pixels: dict[tuple[Preprocessing, int], np.ndarray | None] = {}
        self._logits: dict[tuple[object, bytes], Tensor] = {}

    @property
    def labels(self) -> Tensor:
        return self.images.labels.cpu()

    def use(self, images: ImageSet, pixels: list[np.ndarray]) -> None:
        """Take `images` that begin with the present ones, and their `pixels`, each (H, W, C)."""
        self.images = images
        self._pixels |= {(_pixel_steps(images.preprocessing), row): image for row, image in enumerate(pixels)}

    def are_right(self, settings: Json, rows: Tensor) -> Tensor:
        """Whether the answer is the label, for each of `rows` (n,). Where the model fails, it is not."""
        logits = self.logits(settings, rows)
        return logits.isfinite().any(1) & (logits.nan_to_num().argmax(1) == self.labels[rows])

    @torch.no_grad()
    def logits(self, settings: Json, rows: Tensor) -> Tensor:
        """Logits (n, C) for `rows` (n,), or NaN."""
        try:
            return self._computed(settings, rows.tolist())
        except Exception as error:  # A model can raise anything at a size that it does not take.
            if not settings or is_out_of_memory(error):
                raise
            return torch.full((len(rows), self.classes), torch.nan)

    def pixels(self, steps: Preprocessing, rows: list[int]) -> list[np.ndarray]:
        """Each (H, W, C). Raises ValueError if an image cannot be read that way."""
        key = _pixel_steps(steps)
        missing = [row for row in rows if (key, row) not in self._pixels]
        images = ImageSet(self.images.samples, steps, self.images.settings, self.images.device)
        decoded = dict(images.readable(missing))
        self._pixels |= {(key, row): decoded.get(row) for row in missing}
        found = [pixels for row in rows if (pixels := self._pixels[key, row]) is not None]
        if len(found) < len(rows):
            raise ValueError("an image is unreadable")
        return found

    def _computed(self, settings: Json, rows: list[int]) -> Tensor:
        predictor, steps = self.build(settings)
        pixels = self.pixels(steps, rows)
        # Many changes leave an image as it was, such as a crop of one that is square.
        model = (id(predictor.net), steps.mean, steps.std, steps.bgr, steps.size)
        keys = [(model, hashlib.sha256(image.tobytes()).digest()) for image in pixels]
        missing = {key: image for key, image in zip(keys, pixels, strict=True) if key not in self._logits}
        if missing:
            batch = to_float(torch.from_numpy(np.stack(list(missing.values()))).to(self.images.device))
            logits = torch.cat([predictor.logits(part).cpu() for part in batch.split(self.images.batch_size)])
            self._logits |= dict(zip(missing, logits, strict=True))
        return torch.stack([self._logits[key] for key in keys]) if keys else torch.empty(0, self.classes)


def _pixel_steps(steps: Preprocessing) -> Preprocessing:
    """Only a transform's pixels depend on the normalisation."""
    return steps if isinstance(steps, Transformed) else replace(steps, mean=(0.0,), std=(1.0,), bgr=False)
