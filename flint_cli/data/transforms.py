"""The user's own preprocessing. Its normalisation is undone, so that pictures and edits still work on pixels."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from flint_cli.data.images import Preprocessing
from flint_cli.data.tensors import Normalisation
from flint_cli.support.errors import InputError
from flint_cli.support.user_code import load_object, user_errors


@dataclass(frozen=True)
class Transform:
    name: str
    function: Callable[[Image.Image], Any] = field(compare=False)

    @classmethod
    def load(cls, name: str, trusted: bool) -> "Transform":
        """`FILE.py:NAME` is the transform, or a function of no arguments that returns it."""
        found = load_object(name, trusted, "--transform")
        parameters = inspect.signature(found).parameters.values()
        if inspect.isfunction(found) and all(one.default is not one.empty for one in parameters):
            with user_errors(name):
                found = found()
        return cls(name, found)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """The model's input (C, H, W)."""
        with user_errors(self.name):
            values = np.asarray(self.function(image.copy()), np.float32)
        values = values[0] if values.ndim == 4 and len(values) == 1 else values
        if values.ndim != 3 or len(values) not in (1, 3):
            raise InputError(
                f"{self.name} returns values shaped {list(values.shape)}. It must take a Pillow image and return "
                "the model's input, shaped (channels, height, width)."
            )
        return values


@dataclass(frozen=True, kw_only=True)
class Transformed(Preprocessing):
    """The `transform` does the work. The other fields describe it as nearly as they can."""

    transform: Transform

    def pixels(self, image: Image.Image) -> np.ndarray:
        levels = self._levels(image)
        if levels.min() < -1 or levels.max() > 256:
            raise InputError(f"{self.transform.name} gives values far beyond those that it gave other images.")
        return levels.round().clip(0, 255).astype(np.uint8)

    def mask_levels(self, mask: Image.Image) -> np.ndarray:
        # Against the opposite mask, so that padding, which is alike in both, counts as outside.
        lead = (self._levels(mask) - self._levels(mask.point(lambda value: 255 - value))).mean(2)
        return np.where(lead > 0, 255, 0).astype(np.uint8)

    def describe(self) -> str:
        return f"{self._shape()}, by {self.transform.name}, {self._reading()}"

    def _levels(self, image: Image.Image) -> np.ndarray:
        """Pixels (H, W, C) on the scale of 0 to 255, unrounded."""
        values = self.transform(image.convert("L" if self.channels == 1 else "RGB"))
        if values.shape != (self.channels, *self.size):
            raise InputError(f"{self.transform.name} gives images of several sizes. End it with a resize or a crop.")
        return Normalisation(self.mean, self.std, self.bgr).undo(values.transpose(1, 2, 0))
