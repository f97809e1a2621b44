"""Small pieces that every picture is stacked from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from PIL import Image, ImageColor
from torch import Tensor

from flint_cli.output.pictures.rendering import (
    Arrangement,
    Bitmap,
    Drawing,
    Rectangle,
    TextLine,
    drawable,
    font,
    rendered,
)
from flint_cli.support.files import atomic

INK = "#1c1f24"
MUTED = "#5d6570"
FAINT = "#e4e7eb"
ALERT = "#b3261e"
FOR = "#d9530b"
AGAINST = "#2563b0"
MARGIN = 22

Part = Drawing | Image.Image


def text(words: str, size: int = 14, colour: str = INK, bold: bool = False, width: int = 900) -> TextLine:
    """One line, cut short with an ellipsis beyond `width`."""
    words, path = drawable(words[:300], bold)
    length = font(path, size).getlength
    while len(words) > 1 and length(words) > width:
        words = words[:-2] + "…"
    return TextLine(math.ceil(length(words)) + 1, round(size * 1.4), words, size, colour, path)


def paragraph(words: str, width: int, size: int = 14, colour: str = MUTED, bold: bool = False) -> Drawing:
    lines = [""]
    for word in words.split(" "):
        longer = f"{lines[-1]} {word}".strip()
        if lines[-1] and text(longer, size, bold=bold, width=10 * width).width > width:
            lines.append(word)
        else:
            lines[-1] = longer
    return column([text(line, size, colour, bold, width) for line in lines], gap=0)


def arranged(parts: Sequence[tuple[int, int, Part]]) -> Drawing:
    """Each of the `parts` has its left and top. Later ones lie over earlier ones."""
    placed = [(x, y, part if isinstance(part, Drawing) else Bitmap(*part.size, part)) for x, y, part in parts]
    width = max((x + part.width for x, _, part in placed), default=1)
    height = max((y + part.height for _, y, part in placed), default=1)
    return Arrangement(width, height, placed)


def row(parts: Sequence[Part], gap: int = 8, middle: bool = False) -> Drawing:
    height = max((part.height for part in parts), default=1)
    lefts = accumulate((part.width + gap for part in parts), initial=0)
    return arranged([(x, middle * (height - part.height) // 2, part) for x, part in zip(lefts, parts, strict=False)])


def column(parts: Sequence[Part], gap: int = 8) -> Drawing:
    tops = accumulate((part.height + gap for part in parts), initial=0)
    return arranged([(0, y, part) for y, part in zip(tops, parts, strict=False)])


def grid(parts: Sequence[Part], columns: int, gap: int = 10) -> Drawing:
    step = max((part.width for part in parts), default=0) + gap
    lines = [parts[start : start + columns] for start in range(0, len(parts), columns)]
    return column([arranged([(i * step, 0, part) for i, part in enumerate(line)]) for line in lines], gap)


def captioned(picture: Part, caption: str, colour: str = MUTED) -> Drawing:
    return column([picture, text(caption, 12, colour, width=max(picture.width, 120))], gap=3)


def bar(share: float, width: int = 160) -> Drawing:
    filled = round(width * min(max(share, 0), 1))
    return row([Rectangle(filled, 9, FOR), Rectangle(width - filled, 9, FAINT)], gap=0)


def sheet(title: str, explanation: str, parts: Sequence[Part]) -> Drawing:
    """A whole picture: a title, how to read it, and the parts, inside a margin."""
    width = max([620, *(part.width for part in parts)])
    heading = column([paragraph(title, width, 20, INK, bold=True), paragraph(explanation, min(width, 1000))], gap=4)
    return framed(column([heading, *parts], gap=16))


def page(title: str, explanation: str, parts: Sequence[Part]) -> Image.Image:
    return rendered(sheet(title, explanation, parts))


def framed(picture: Drawing) -> Drawing:
    return Arrangement(picture.width + 2 * MARGIN, picture.height + 2 * MARGIN, [(MARGIN, MARGIN, picture)])


def save_picture(path: Path, picture: Image.Image) -> Path:
    with atomic(path) as file:
        picture.save(file, "PNG", compress_level=3)
    return path


def matrix(
    tints: Tensor, words: list[list[str]], rows: list[str], columns: list[str], cell: int, boxed_above: float = 1
) -> Drawing:
    """Cells (rows, columns) that are orange or blue by `tints` from 1 to −1, with `words` in them and names around."""
    sides = [text(name, min(14, cell - 6), width=220) for name in rows]
    tops = [text(name, 12, width=200) for name in columns]
    left = max(side.width for side in sides) + 8
    top = max(line.width for line in tops) + 6
    parts: list[tuple[int, int, Drawing]] = []
    for x, line in enumerate(tops):
        turned = replace(line, width=line.height, height=line.width, reads_upwards=True)
        parts.append((left + x * cell + (cell - turned.width) // 2, top - 4 - turned.height, turned))
    parts += [(left - 8 - side.width, top + y * cell + (cell - side.height) // 2, side) for y, side in enumerate(sides)]
    # The boxed cells come last, or their neighbours' edges would cover theirs.
    for tint, x, y in sorted((tint, x, y) for y, line in enumerate(tints.tolist()) for x, tint in enumerate(line)):
        outline = INK if tint > boxed_above else FAINT
        parts.append((left + x * cell, top + y * cell, Rectangle(cell, cell, shade(tint), outline)))
        if words[y][x]:
            line = text(words[y][x], 12, "white" if abs(tint) > 0.7 else INK)
            parts.append((left + x * cell + (cell - line.width) // 2, top + y * cell + (cell - line.height) // 2, line))
    return arranged(parts)


def shade(tint: float) -> str:
    full = ImageColor.getrgb(FOR if tint > 0 else AGAINST)
    return "#" + bytes(round(255 + (channel - 255) * abs(tint)) for channel in full).hex()
