"""What every format is read into: the part of one image that holds the subject."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw

from flint_cli.support.errors import InputError

Size = tuple[int, int]
# Labelling tools let a box overhang a little, and VOC counts pixels from 1. As a fraction of the side.
OVERHANG = 0.02


class Region(Protocol):
    @property
    def is_empty(self) -> bool: ...

    def content(self) -> str:
        """Text that changes when the region does."""

    def draw(self, size: Size) -> Image.Image:
        """White on black, for an upright image of `size` (width, height)."""


@dataclass(frozen=True)
class Shape:
    """`points` (n, 2) are a box's two corners or a polygon's three or more. `source` places it, for messages."""

    points: np.ndarray
    source: str
    name: str = ""

    def called(self, name: object) -> "Shape":
        """With its object's class."""
        return replace(self, name=str(name or "").strip())


@dataclass(frozen=True)
class Shapes:
    """In fractions of the image, or in pixels of the size that the file declares, or else of the image itself."""

    shapes: list[Shape]
    fractions: bool = False
    declared: Sequence[float] = (0, 0)

    @property
    def is_empty(self) -> bool:
        return not self.shapes

    def content(self) -> str:
        shapes = sorted((shape.points.tolist(), shape.name) for shape in self.shapes)
        return repr((shapes, self.fractions, tuple(self.declared)))

    def draw(self, size: Size) -> Image.Image:
        canvas = Image.new("L", size)
        for shape in self.shapes:
            points = self._as_fractions(shape, size).clip(0, 1) * size
            if len(points) > 2:
                ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=255)
                continue
            left, top, right, bottom = points.round().astype(int).ravel().tolist()
            canvas.paste(255, (left, top, max(right, left + 1), max(bottom, top + 1)))
        return canvas

    def _as_fractions(self, shape: Shape, size: Size) -> np.ndarray:
        """The shape's points (n, 2), checked against the image."""
        if self.fractions:
            points = shape.points
            overhang = np.array(OVERHANG)
            unit = "fractions from 0 to 1"
        else:
            frame = self.declared if all(self.declared) else size
            check_proportions(frame, size, shape.source)
            if shape.points.max() <= 1:
                raise InputError(f"{shape.source} is in fractions where pixels are expected. Give it in pixels.")
            points = shape.points / frame
            overhang = np.maximum(OVERHANG, 1.5 / np.array(frame))
            unit = f"pixels of the upright {frame[0]:g}x{frame[1]:g} image"
        overhangs = (points < -overhang).any() or (points > 1 + overhang).any()
        misses = (points.min(0) >= 1).any() or (points.max(0) <= 0).any()
        if overhangs or misses:
            extent = _typed([*shape.points.min(0), *shape.points.max(0)])
            raise InputError(f"{shape.source}: the box {extent} reaches outside the image. Give it in {unit}.")
        return points


def box(corners: Sequence[float], source: str) -> Shape:
    left, top, right, bottom = corners
    if left >= right or top >= bottom:
        raise InputError(
            f"{source}: the box {_typed(corners)} has inverted corners or no area. "
            "Left must be less than right, and top less than bottom."
        )
    return Shape(np.reshape(corners, (2, 2)), source)


def sized_box(values: Sequence[float], source: str) -> Shape:
    left, top, width, height = values
    return box([left, top, left + width, top + height], source)


def polygon(values: Sequence[float], source: str) -> Shape:
    if len(values) < 6 or len(values) % 2:
        raise InputError(f"{source} has {len(values)} coordinates. Give a box, or a polygon of three or more points.")
    return Shape(np.reshape(values, (-1, 2)), source)


def numbers(texts: Iterable[object], source: str) -> list[float]:
    values = []
    for text in texts:
        try:
            value = float(str(text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{source} has '{text or ''}' where a coordinate should be. Give a plain number.")
        values.append(value)
    return values


def check_proportions(drawn: Sequence[float], size: Size, source: object) -> None:
    """A scaled copy is fine. Another shape may be squashed, cropped, padded or turned, and nothing says which."""
    rounding = 1 / min(drawn) + 1 / min(size)
    if abs(drawn[0] / drawn[1] * size[1] / size[0] - 1) > max(rounding, 0.01):
        raise InputError(
            f"{source} is for a {drawn[0]:g}x{drawn[1]:g} image, but its image is {size[0]}x{size[1]} when upright "
            "(after any EXIF rotation). Save the annotation in the proportions of the whole, upright image."
        )


def _typed(values: Iterable[float]) -> str:
    return ",".join(f"{value:g}" for value in values)
