"""Small pieces that every picture is stacked from."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from flint_cli.output.pictures.fonts import drawable
from flint_cli.support.files import atomic

INK = "#1c1f24"
MUTED = "#5d6570"
FAINT = "#e4e7eb"
ALERT = "#b3261e"
FOR = "#d9530b"
AGAINST = "#2563b0"
MARGIN = 22


def text(words: str, size: int = 14, colour: str = INK, bold: bool = False, width: int = 900) -> Image.Image:
    """One line, cut short with an ellipsis beyond `width`."""
    words, font = drawable(words[:300], size, bold)
    while len(words) > 1 and font.getlength(words) > width:
        words = words[:-2] + "…"
    picture = Image.new("RGB", (max(math.ceil(font.getlength(words)), 1), round(size * 1.4)), "white")
    ImageDraw.Draw(picture).text((0, size * 1.05), words, colour, font, anchor="ls")
    return picture


def paragraph(words: str, width: int, size: int = 14, colour: str = MUTED, bold: bool = False) -> Image.Image:
    lines = [""]
    for word in words.split(" "):
        longer, font = drawable(f"{lines[-1]} {word}".strip(), size, bold)
        if lines[-1] and font.getlength(longer) > width:
            lines.append(word)
        else:
            lines[-1] = f"{lines[-1]} {word}".strip()
    return column([text(line, size, colour, bold, width) for line in lines], gap=0)


def row(parts: Sequence[Image.Image], gap: int = 8, middle: bool = False) -> Image.Image:
    height = max((part.height for part in parts), default=1)
    picture = Image.new("RGB", (max(sum(part.width + gap for part in parts) - gap, 1), height), "white")
    x = 0
    for part in parts:
        picture.paste(part, (x, (height - part.height) // 2 if middle else 0))
        x += part.width + gap
    return picture


def column(parts: Sequence[Image.Image], gap: int = 8) -> Image.Image:
    turn = Image.Transpose.TRANSPOSE
    return row([part.transpose(turn) for part in parts], gap).transpose(turn)


def grid(parts: Sequence[Image.Image], columns: int, gap: int = 10) -> Image.Image:
    cells = [padded(part, max(other.width for other in parts)) for part in parts]
    return column([row(cells[i : i + columns], gap) for i in range(0, len(cells), columns)], gap)


def padded(picture: Image.Image, width: int) -> Image.Image:
    canvas = Image.new("RGB", (max(width, picture.width), picture.height), "white")
    canvas.paste(picture)
    return canvas


def captioned(picture: Image.Image, caption: str, colour: str = MUTED) -> Image.Image:
    return column([picture, text(caption, 12, colour, width=max(picture.width, 120))], gap=3)


def bar(share: float, width: int = 160) -> Image.Image:
    picture = Image.new("RGB", (width, 10), FAINT)
    picture.paste(FOR, (0, 0, round(width * min(max(share, 0), 1)), 10))
    return picture


def page(title: str, explanation: str, parts: Sequence[Image.Image]) -> Image.Image:
    """A whole picture: a title, how to read it, and the parts, inside a margin."""
    width = max([620, *(part.width for part in parts)])
    heading = column([paragraph(title, width, 20, INK, bold=True), paragraph(explanation, min(width, 1000))], gap=4)
    return framed(column([heading, *parts], gap=16))


def framed(picture: Image.Image) -> Image.Image:
    canvas = Image.new("RGB", (picture.width + 2 * MARGIN, picture.height + 2 * MARGIN), "white")
    canvas.paste(picture, (MARGIN, MARGIN))
    return canvas


def save_picture(path: Path, picture: Image.Image) -> Path:
    with atomic(path) as file:
        picture.save(file, "PNG", compress_level=3)
    return path
