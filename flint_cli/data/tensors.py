"""The model's input as the user's own code makes it: a Dataset, a DataLoader or a transform.

Its normalisation is undone, so that pictures and edits still work on pixels.
"""

import inspect
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from flint_cli.data.images import Preprocessing
from flint_cli.data.samples import BY_LIST, UNLABELLED, Samples, Source
from flint_cli.support.errors import InputError, listing
from flint_cli.support.user_code import load_object, user_errors

TensorData = Dataset[Any] | DataLoader[Any]
IMAGE_KEYS = ("pixel_values", "image")
LABEL_KEYS = ("labels", "label")


@dataclass(frozen=True)
class Normalisation:
    """The `mean` and `std`, per channel or for all, that turn pixels in [0, 1] into the model's input.

    With `bgr`, the channels are then reversed.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False

    def undo(self, inputs: np.ndarray) -> np.ndarray:
        """Pixels on the scale of 0 to 255, unrounded, for `inputs` (..., C)."""
        inputs = inputs[..., ::-1] if self.bgr else inputs
        return (inputs * np.array(self.std, np.float32) + np.array(self.mean, np.float32)) * 255


def read_dataset(data: TensorData, known: Normalisation | None) -> tuple[Source, Normalisation]:
    """Read every tensor once, into a nameless file. The model is later given the same numbers again.

    Pictures need pixels, so without a `known` normalisation each channel's extremes count as black and white.
    """
    labels: list[int] = []
    shapes = set()
    with tempfile.TemporaryFile() as file:
        for inputs, batch_labels in _batches(data):
            shapes.add((*inputs.shape[2:], inputs.shape[1]))
            labels += batch_labels
            file.write(inputs.permute(0, 2, 3, 1).contiguous().numpy().tobytes())
        if len(shapes) != 1:
            found = listing(shapes, 3) or "none"
            raise InputError(f"The data must hold images of one height, width and depth; found {found}.")
        file.flush()
        stored = np.memmap(file, np.float32, "r+", shape=(len(labels), *shapes.pop()))
    normalisation = known or _from_extremes(stored)
    for image in stored:
        image[:] = normalisation.undo(image)
    names = _class_names(data)
    if names and max(labels) >= len(names):
        raise InputError(f"The data have the label {max(labels)}, but only {len(names)} classes.")
    classes = names or [str(label) for label in range(max(labels) + 1)]
    samples = Samples.of_pixels(stored, np.array(labels), classes, "tensor")
    return Source(samples, named=bool(names), ordered_by=BY_LIST), normalisation


def _from_extremes(inputs: np.ndarray) -> Normalisation:
    low = inputs.min((0, 1, 2))
    high = inputs.max((0, 1, 2))
    if low.min() >= 0 and high.max() <= 1:
        return Normalisation((0.0,), (1.0,))
    width = np.maximum(high - low, 1e-6)
    return Normalisation(tuple((-low / width).tolist()), tuple((1 / width).tolist()))


def _batches(data: TensorData) -> Iterator[tuple[Tensor, list[int]]]:
    """Inputs (n, C, H, W) and their labels."""
    is_batched = isinstance(data, DataLoader) and data.batch_sampler is not None
    items: Any = data
    for item in items if isinstance(data, DataLoader | IterableDataset) else (items[i] for i in range(len(items))):
        inputs, labels = _unpack(item)
        if not is_batched:
            inputs, labels = inputs[None], None if labels is None else labels[None]
        yield _checked(inputs, labels)


def _unpack(item: Any) -> tuple[Tensor, Tensor | None]:
    if isinstance(item, Mapping):
        item = [next((item[key] for key in keys if key in item), None) for keys in (IMAGE_KEYS, LABEL_KEYS)]
    inputs, label, *_ = [*item, None] if isinstance(item, tuple | list) else [item, None]
    try:
        return torch.as_tensor(inputs), None if label is None else torch.as_tensor(label)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The data must give a tensor and a class number, not {type(inputs).__name__} and "
            f"{type(label).__name__}. Add the model's transform, or pass the folder of images."
        ) from None


def _checked(inputs: Tensor, labels: Tensor | None) -> tuple[Tensor, list[int]]:
    if inputs.ndim != 4 or inputs.shape[1] not in (1, 3) or not inputs.is_floating_point():
        raise InputError(
            f"The data give {inputs.dtype} images shaped {list(inputs.shape[1:])}. They must be the model's input: "
            "floats shaped (channels, height, width), with 1 or 3 channels."
        )
    if not inputs.isfinite().all():
        raise InputError("The data hold values that are not finite. Check the transform.")
    inputs = inputs.detach().float().cpu()
    if labels is None:
        return inputs, [UNLABELLED] * len(inputs)
    if labels.numel() != len(inputs) or (labels != labels.long()).any() or (labels < UNLABELLED).any():
        raise InputError(f"Each label must be one class number, not {labels[0].tolist()}.")
    return inputs, labels.flatten().long().tolist()


def _class_names(data: Any) -> list[str]:
    """torchvision's sets have `classes`, and a Subset or DataLoader has the set as `dataset`."""
    if hasattr(data, "classes"):
        return [str(name) for name in data.classes]
    return _class_names(data.dataset) if hasattr(data, "dataset") else []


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
