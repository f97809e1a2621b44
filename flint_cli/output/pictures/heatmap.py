"""Tables of coloured cells, such as the heat map of classes and attributes."""

from dataclasses import replace

from PIL import ImageColor
from torch import Tensor

from flint_cli.output.pictures.drawing import AGAINST, FAINT, FOR, INK, arranged, text
from flint_cli.output.pictures.rendering import Drawing, Rectangle


def attribute_order(relevance: Tensor) -> list[int]:
    """Attributes grouped by the class that they matter most to, so that the map reads down a diagonal."""
    best, home = (part.tolist() for part in relevance.nan_to_num(-2).max(0))
    return sorted(range(len(best)), key=lambda j: (best[j] < 0.05, home[j], -best[j]))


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
