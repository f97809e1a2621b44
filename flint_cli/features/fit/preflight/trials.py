"""A classifier's answers to a sample of the images under other settings. Nothing is computed twice."""

import hashlib
import math
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe_files import with_settings
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.data.tensors import Transformed
from flint_cli.features.fit.classifier import load_classifier, resolve_preprocessing
from flint_cli.features.fit.ready import Ready
from flint_cli.support.deadline import NEVER
from flint_cli.support.devices import is_out_of_memory
from flint_cli.support.files import Json
from flint_cli.support.progress import hushed

FIRST = 64
SAMPLE = 192
MOST_PIXELS = 4_000_000
ALL = slice(None)


class Trials:
    """Rows are positions in the `sample`. Past the `deadline`, whatever is not yet known raises TimeoutError."""

    def __init__(self, ready: Ready):
        self.ready = ready
        self.recipe = ready.job.recipe
        self.classes = ready.images.classes
        self.deadline = NEVER
        self._predictors = {"{}": ready.predictor}
        self._pixels: dict[tuple[Preprocessing, int], np.ndarray | None] = {}
        self._logits: dict[tuple[object, bytes], Tensor] = {}
        self.draw(FIRST)
        self.is_labelled = self.targets.ndim == 1 and self.sample.samples.labelled and len(self.targets.unique()) > 1

    def draw(self, count: int) -> None:
        """Make the sample this large. It begins with the images that it had."""
        images = self.ready.images.train
        decoded = dict(islice(images.readable(np.random.RandomState(0).permutation(len(images)).tolist()), count))
        self.sample = images.subset(np.array(list(decoded), np.int64))
        self.targets = self.sample.targets.cpu()
        self.rows = torch.arange(len(decoded))
        key = _pixel_steps(self.sample.preprocessing)
        self._pixels |= {(key, row): image for row, image in enumerate(decoded.values())}

    def check_time(self) -> None:
        if self.deadline.left() < 0:
            raise TimeoutError

    def are_right(self, settings: Json, rows: Tensor | slice = ALL) -> Tensor:
        """Whether the answer is the label, for each of `rows` (n,). Where the model fails, it is not."""
        logits = self.logits(settings, rows)
        return logits.isfinite().any(1) & (logits.nan_to_num().argmax(1) == self.targets[rows])

    @torch.no_grad()
    def logits(self, settings: Json, rows: Tensor | slice = ALL) -> Tensor:
        """Logits (n, C) for `rows` (n,), or NaN."""
        try:
            return self._computed(settings, self.rows[rows].tolist())
        except Exception as error:  # A model can raise anything at a size that it does not take.
            if not settings or is_out_of_memory(error) or isinstance(error, TimeoutError):
                raise
            return torch.full((len(self.rows[rows]), len(self.classes)), torch.nan)

    def pixels(self) -> Tensor:
        """The first images (n, C, H, W), as the recipe prepares them."""
        steps = self.sample.preprocessing
        count = min(FIRST, max(MOST_PIXELS // math.prod(steps.size), 16))
        return self._batch(self._decoded(steps, self.rows[:count].tolist()))

    def build(self, settings: Json) -> tuple[Predictor, Preprocessing]:
        job, classifier, assumed, images = self.ready
        recipe = with_settings(job.recipe, settings)
        model = repr({key: value for key, value in settings.items() if key.startswith("model.")})
        with hushed():
            steps = resolve_preprocessing(recipe.data, classifier, images.shapes, self.sample.preprocessing)
            if model not in self._predictors:
                net = load_classifier(recipe, job.trusted, job.module).net
                assert net is not None
                is_channels_last = assumed.memory_format == torch.channels_last
                self._predictors[model] = Predictor(net, steps, is_channels_last).to(self.sample.device).eval()
        predictor = self._predictors[model].with_preprocessing(steps)
        predictor.scores = replace(assumed.scores, thresholds=None)
        return predictor, steps

    def _decoded(self, steps: Preprocessing, rows: list[int]) -> list[np.ndarray]:
        """Each (H, W, C). Raises ValueError if an image cannot be read that way."""
        key = _pixel_steps(steps)
        missing = [row for row in rows if (key, row) not in self._pixels]
        decoded = dict(ImageSet(self.sample.samples, steps, self.sample.settings, self.sample.device).readable(missing))
        self._pixels |= {(key, row): decoded.get(row) for row in missing}
        found = [pixels for row in rows if (pixels := self._pixels[key, row]) is not None]
        if len(found) < len(rows):
            raise ValueError("an image is unreadable")
        return found

    def _batch(self, images: list[np.ndarray]) -> Tensor:
        return to_float(torch.from_numpy(np.stack(images)).to(self.sample.device))

    def _computed(self, settings: Json, rows: list[int]) -> Tensor:
        predictor, steps = self.build(settings)
        pixels = self._decoded(steps, rows)
        # Many changes leave an image as it was, such as a crop of one that is square.
        model = (id(predictor.net), steps.mean, steps.std, steps.bgr, steps.size)
        keys = [(model, hashlib.sha256(image.tobytes()).digest()) for image in pixels]
        missing = iter({key: image for key, image in zip(keys, pixels, strict=True) if key not in self._logits}.items())
        while batch := dict(islice(missing, self.sample.batch_size)):
            self.check_time()
            self._logits |= dict(zip(batch, predictor.logits(self._batch(list(batch.values()))).cpu(), strict=True))
        return torch.stack([self._logits[key] for key in keys]) if keys else torch.empty(0, len(self.classes))


def _pixel_steps(steps: Preprocessing) -> Preprocessing:
    """Only a transform's pixels depend on the normalisation."""
    return steps if isinstance(steps, Transformed) else replace(steps, mean=(0.0,), std=(1.0,), bgr=False)
