"""Fonts for pictures, so that any name is drawn as text."""

import functools
import importlib.util
from pathlib import Path

from PIL import ImageFont

from flint_cli.support.text import printable


def drawable(text: str, size: int, bold: bool = False) -> tuple[str, ImageFont.FreeTypeFont]:
    """The text and a font that has its characters. Where no font does, they are spelt out as escapes."""
    text = printable(text)
    path = _bundled(bold)
    if not text.isascii():
        found = _covering(frozenset(text), path)
        text, path = (text, found) if found else (text.encode("ascii", "backslashreplace").decode(), path)
    return text, _font(path, size)


@functools.cache
def _bundled(bold: bool) -> str:
    # matplotlib ships DejaVu; finding it without the import saves a third of a second.
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf" / f"DejaVuSans{'-Bold' if bold else ''}.ttf")


@functools.cache
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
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
        font = _font(path, 16)
    except OSError:  # Emoji fonts come in fixed sizes.
        return False
    missing = bytes(font.getmask("\U0010ffff"))
    return all(character == " " or bytes(font.getmask(character)) != missing for character in characters)
