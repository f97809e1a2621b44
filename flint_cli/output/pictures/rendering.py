"""A drawing as pixels, or as an SVG or PDF file whose text stays text, in fonts that have its characters."""

import functools
import importlib.util
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from PIL import Image, ImageDraw, ImageFont

from flint_cli.support.errors import InputError
from flint_cli.support.text import printable

# Where a line's letters stand, below its top, in multiples of their size.
BASELINE = 1.05
VECTOR_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "flint", "pdf.fonttype": 42, "text.parse_math": False}
MOST_PIXELS = 250_000_000


@dataclass(frozen=True)
class Drawing:
    """Anything that takes up room. Its units are pixels at the usual size."""

    width: int
    height: int


@dataclass(frozen=True)
class TextLine(Drawing):
    words: str
    size: int
    colour: str
    font_path: str
    reads_upwards: bool = False


@dataclass(frozen=True)
class Rectangle(Drawing):
    fill: str
    outline: str | None = None


@dataclass(frozen=True)
class Bitmap(Drawing):
    image: Image.Image


@dataclass(frozen=True)
class Arrangement(Drawing):
    """Each of the `parts` has its left and top."""

    parts: Sequence[tuple[int, int, Drawing]]


def rendered(drawing: Drawing, scale: float = 1) -> Image.Image:
    size = (math.ceil(scale * drawing.width), math.ceil(scale * drawing.height))
    if math.prod(size) > MOST_PIXELS:
        raise InputError(f"The picture would be {size[0]:,} x {size[1]:,} pixels. Lower --size or --top.")
    picture = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(picture)
    for x, y, part in _leaves(drawing):
        left, top, right, bottom = (round(scale * edge) for edge in (x, y, x + part.width, y + part.height))
        if isinstance(part, Rectangle):
            draw.rectangle((left, top, right, bottom), part.fill, part.outline, max(round(scale), 1))
        elif isinstance(part, Bitmap):
            picture.paste(part.image.resize((max(right - left, 1), max(bottom - top, 1))), (left, top))
        elif isinstance(part, TextLine):
            sides = (right - left, bottom - top)
            ink = Image.new("L", sides[::-1] if part.reads_upwards else sides)
            letters = font(part.font_path, scale * part.size)
            ImageDraw.Draw(ink).text((0, BASELINE * scale * part.size), part.words, 255, letters, anchor="ls")
            picture.paste(part.colour, (left, top), ink.rotate(90 * part.reads_upwards, expand=True))
    return picture


def write_vector(drawing: Drawing, file: IO[bytes], kind: str) -> None:
    """`kind` is `svg` or `pdf`. A unit is a point, and each bitmap keeps its own pixels."""
    import matplotlib.style
    from matplotlib.collections import PolyCollection
    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontProperties

    with matplotlib.style.context(["default", VECTOR_SETTINGS]):
        figure = Figure((drawing.width / 72, drawing.height / 72))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, drawing.width), ylim=(drawing.height, 0))
        axes.set_axis_off()
        corners, fills, outlines = [], [], []
        for x, y, part in _leaves(drawing):
            right, bottom = x + part.width, y + part.height
            if isinstance(part, Rectangle):
                corners.append([(x, y), (right, y), (right, bottom), (x, bottom)])
                fills.append(part.fill)
                outlines.append(part.outline or part.fill)
            elif isinstance(part, Bitmap):
                axes.imshow(part.image, extent=(x, right, bottom, y), aspect="auto", interpolation="none")
            elif isinstance(part, TextLine):
                weight = "bold" if "Bold" in (font(part.font_path, part.size).getname()[1] or "") else "normal"
                letters = FontProperties(fname=part.font_path, size=part.size, weight=weight)
                drop = BASELINE * part.size
                left, foot = (x + drop, bottom) if part.reads_upwards else (x, y + drop)
                turn = 90 * part.reads_upwards
                axes.text(
                    left, foot, part.words, color=part.colour, font=letters, rotation=turn, rotation_mode="anchor"
                )
        axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors=outlines))
        # Without a date, the same picture is the same file.
        figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})


def _leaves(drawing: Drawing, x: int = 0, y: int = 0) -> Iterator[tuple[int, int, Drawing]]:
    if isinstance(drawing, Arrangement):
        for left, top, part in drawing.parts:
            yield from _leaves(part, x + left, y + top)
    else:
        yield x, y, drawing


def drawable(text: str, bold: bool = False) -> tuple[str, str]:
    """The text and the file of a font that has its characters. Where no font does, they are spelt out as escapes."""
    text = printable(text)
    path = _bundled(bold)
    found = path if text.isascii() else _covering(frozenset(text), path)
    return (text, found) if found else (text.encode("ascii", "backslashreplace").decode(), path)


@functools.cache
def _bundled(bold: bool) -> str:
    # matplotlib ships DejaVu; finding it without the import saves a third of a second.
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf" / f"DejaVuSans{'-Bold' if bold else ''}.ttf")


@functools.cache
def font(path: str, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


@functools.cache
def _covering(characters: frozenset[str], preferred: str) -> str | None:
    if _covers(preferred, characters):
        return preferred
    from matplotlib.font_manager import findSystemFonts

    paths = sorted(findSystemFonts(), key=lambda path: ("Regular" not in path, "Sans" not in path, path))
    return next((path for path in paths if _covers(path, characters)), None)


def _covers(path: str, characters: frozenset[str]) -> bool:
    try:
        letters = font(path, 16)
    except OSError:  # Emoji fonts come in fixed sizes.
        return False
    missing = bytes(letters.getmask("\U0010ffff"))
    return all(character == " " or bytes(letters.getmask(character)) != missing for character in characters)
