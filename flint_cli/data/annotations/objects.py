"""What every format of boxes and outlines is read into: checked, counted, drawn, and turned into labels."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as rle

from flint_cli.data.images import upright_size
from flint_cli.data.labels import in_order
from flint_cli.data.samples import BY_ALPHABET, BY_NUMBERS, UNLABELLED
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ledger import account
from flint_cli.support.progress import log

Size = tuple[int, int]
# Labelling tools let a box overhang a little, and VOC counts pixels from 1. As a fraction of the side.
OVERHANG = 0.02

warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")
# More bad boxes than this share are no slips: the file is not in the form that it was read as.
MOST_FAULTY = 0.1


@dataclass(frozen=True)
class Shape:
    """One object, of the class `name`. `source` places it, for messages.

    Each of its `parts` (n, 2) is a box's two corners or a polygon's three or more. It may have a `run_length` mask
    instead, or a `fault`, and then it is not drawn.
    """

    name: str
    source: str
    parts: Sequence[np.ndarray] = ()
    run_length: Any = None
    is_difficult: bool = False
    fault: str = ""

    @classmethod
    def read(
        cls, name: object, source: str, parts: Callable[[], list[np.ndarray]], is_difficult: bool = False
    ) -> "Shape":
        shape = cls("" if name is None else str(name).strip(), source, is_difficult=is_difficult)
        try:
            return replace(shape, parts=parts())
        except ValueError as error:
            return replace(shape, fault=str(error))

    def in_fractions(self, frame: Sequence[float] | None) -> "Shape":
        """From pixels of a `frame` (width, height), or with None from fractions. It must lie in the image."""
        if not self.parts:
            return self
        given = np.concatenate(self.parts)
        scale = np.array(frame or (1, 1))
        overhang = np.maximum(OVERHANG * scale, 1.5 if frame else 0)
        unit = f"pixels of the upright {frame[0]:g}x{frame[1]:g} image" if frame else "fractions from 0 to 1"
        low, high = given.min(0), given.max(0)
        if frame and given.max() <= 1:
            return replace(self, fault="is in fractions where pixels are expected. Give it in pixels")
        if ((low < -overhang) | (high > scale + overhang) | (low >= scale) | (high <= 0)).any():
            return replace(self, fault=f"({_typed([*low, *high])}) reaches outside the image. Give it in {unit}")
        return replace(self, parts=[part / scale for part in self.parts])

    def draw_on(self, canvas: Image.Image) -> None:
        if self.run_length:
            check_proportions(self.run_length["size"][::-1], canvas.size, self.source)
            mask = _decoded(self.run_length, self.source)
            canvas.paste(255, mask=mask.resize(canvas.size, Image.Resampling.BILINEAR))
        for part in self.parts:
            points = part.clip(0, 1) * canvas.size
            if len(points) > 2:
                (outline,) = rle.frPyObjects([points.ravel().tolist()], canvas.height, canvas.width)
                canvas.paste(255, mask=_decoded(outline, self.source))
                continue
            left, top, right, bottom = points.round().astype(int).ravel().tolist()
            canvas.paste(255, (left, top, max(right, left + 1), max(bottom, top + 1)))


@dataclass(frozen=True)
class Shapes:
    """In `fractions` of the image, or else in pixels: of the size that the file has `declared`, if it has."""

    shapes: list[Shape]
    fractions: bool = False
    declared: Sequence[float] = (0, 0)

    @property
    def drawn(self) -> list[Shape]:
        return [shape for shape in self.shapes if not shape.fault]

    @property
    def is_empty(self) -> bool:
        return not self.drawn

    def content(self) -> str:
        """Text that changes when the region does."""
        shapes = (repr((one.name, [part.tolist() for part in one.parts], one.run_length)) for one in self.drawn)
        return repr((sorted(shapes), tuple(self.declared)))

    def draw(self, size: Size) -> Image.Image:
        """White on black, for an upright image of `size` (width, height)."""
        canvas = Image.new("L", size)
        for shape in self.drawn:
            if all(self.declared):
                check_proportions(self.declared, size, shape.source)
            shape.draw_on(canvas)
        return canvas


def box(corners: Sequence[float]) -> np.ndarray:
    left, top, right, bottom = corners
    if left >= right or top >= bottom:
        raise ValueError(
            f"({_typed(corners)}) has inverted corners or no area. Left must be less than right, and top than bottom"
        )
    return np.reshape(corners, (2, 2))


def sized_box(values: Sequence[float]) -> np.ndarray:
    if len(values) != 4:
        raise ValueError(f"has {len(values)} coordinates. Give four")
    left, top, width, height = values
    return box([left, top, left + width, top + height])


def polygon(values: Sequence[float]) -> np.ndarray:
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"has {len(values)} coordinates. Give a box, or a polygon of three or more points")
    return np.reshape(values, (-1, 2))


def numbers(texts: Iterable[object]) -> list[float]:
    values = []
    for text in texts:
        try:
            values.append(float(str(text).replace(",", ".")))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise ValueError(f"has '{text or ''}' where a coordinate should be. Give a plain number")
    return values


def check_proportions(drawn: Sequence[float], size: Size, source: object) -> None:
    """A scaled copy is fine. Another shape may be squashed, cropped, padded or turned, and nothing says which."""
    rounding = 1 / min(drawn) + 1 / min(size)
    if abs(drawn[0] / drawn[1] * size[1] / size[0] - 1) > max(rounding, 0.01):
        raise InputError(
            f"{source} is for a {drawn[0]:g}x{drawn[1]:g} image, but its image is {size[0]}x{size[1]} when upright "
            "(after any EXIF rotation). Save the annotation in the proportions of the whole, upright image."
        )


def _decoded(run_length: Any, source: str) -> Image.Image:
    with suppress(ValueError):
        mask = rle.decode(run_length)
        if rle.area(rle.encode(mask)) == rle.area(run_length):
            return Image.fromarray(np.ascontiguousarray(mask) * np.uint8(255))
    raise InputError(f"{source} has a run-length mask that does not fit its size. Export it again.")


def _typed(values: Iterable[float]) -> str:
    return ",".join(f"{value:g}" for value in values)


@dataclass(frozen=True)
class Objects:
    """The `regions` of each image, by its name, and a mention of each object that belongs to `other` images.

    `listed` has the file's own classes in its order, if it lists them. If it `is_exhaustive`, each is one of the
    model's outputs even if it has no box, and an image with no file has no object. Numbers are positions if the
    source `is_numbered`, or if it `may_be_numbered` and the model's classes are words.
    """

    regions: dict[str, Shapes]
    other: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    ordered_by: str = BY_ALPHABET
    is_exhaustive: bool = False
    may_be_numbered: bool = False

    @property
    def shapes(self) -> list[Shape]:
        return [shape for region in self.regions.values() for shape in region.shapes]

    @property
    def is_numbered(self) -> bool:
        return self.ordered_by == BY_NUMBERS

    @cached_property
    def classes(self) -> list[str]:
        names = {shape.name for shape in self.shapes} - {""}
        if self.is_numbered and names:
            return [str(number) for number in range(max(map(int, names)) + 1)]
        listed = [name for name in dict.fromkeys(self.listed) if name in names or self.is_exhaustive]
        return listed + in_order({name: name for name in names - set(listed)})

    def ticks(self, images: Sequence[str]) -> np.ndarray:
        """1, 0 or −1 (N, classes) for the images of one split. A difficult or bad object's class is unknown."""
        index = {name: c for c, name in enumerate(self.classes)}
        ticks = np.full((len(images), len(index)), UNLABELLED, np.int8)
        if self.is_exhaustive and not self.regions.keys().isdisjoint(images):
            ticks[:] = 0
        for row, image in zip(ticks, images, strict=True):
            if image in self.regions:
                named = [shape for shape in self.regions[image].shapes if shape.name]
                row[:] = 0
                row[[index[shape.name] for shape in named]] = UNLABELLED
                row[[index[shape.name] for shape in named if not (shape.fault or shape.is_difficult)]] = 1
        return ticks

    def renamed(self, rename: Callable[[str], str]) -> "Objects":
        regions = {
            image: replace(region, shapes=[replace(shape, name=rename(shape.name)) for shape in region.shapes])
            for image, region in self.regions.items()
        }
        return replace(self, regions=regions, listed=list(map(rename, self.listed)))

    def checked(self, path: Path) -> "Objects":
        """In fractions, and entered in the ledger."""
        found = replace(self, regions={image: _in_fractions(image, region) for image, region in self.regions.items()})
        shapes = found.shapes
        faulty = [shape for shape in shapes if shape.fault]
        faults = [f"{shape.source}: the object {shape.fault}." for shape in faulty]
        if faulty and (len(faulty) > max(1, MOST_FAULTY * len(shapes)) or 2 * len(faulty) >= len(shapes)):
            raise InputError(f"{faults[0]} Such faults are in {len(faulty):,} of the {len(shapes):,} objects.")
        if faulty:
            log.warning(f"Skipped {len(faulty):,} of the {len(shapes):,} objects in {path}. {listing(faults, 3)}")
        difficult = [shape for shape in shapes if shape.is_difficult and not shape.fault]
        unused = {"invalid": faulty, "difficult, so neither present nor absent": difficult}
        places = {reason: [Path(shape.source) for shape in some] for reason, some in unused.items()}
        account(path, "objects", len(shapes) - len(faulty) - len(difficult), {**places, "of other images": self.other})
        return found


def _in_fractions(image: str, region: Shapes) -> Shapes:
    frame = region.declared if all(region.declared) and not region.fractions else None
    if region.shapes and not (frame or region.fractions):
        with suppress(InputError):  # An unreadable image is named with all the others.
            frame = upright_size(Path(image))
        if not frame:
            return Shapes([], fractions=True)
    return replace(region, shapes=[shape.in_fractions(frame) for shape in region.shapes], fractions=True)
