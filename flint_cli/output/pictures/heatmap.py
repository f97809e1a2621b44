"""The class-attribute heat map."""

import math

from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

from flint_cli.output.pictures.drawing import AGAINST, FAINT, FOR, INK, MUTED, page, row, text
from flint_cli.output.pictures.fonts import drawable

DRAWN_CLASSES = 200


def attribute_order(relevance: Tensor) -> list[int]:
    """Attributes grouped by the class that they matter most to, so that the map reads down a diagonal."""
    best, home = (part.tolist() for part in relevance.nan_to_num(-2).max(0))
    return sorted(range(len(best)), key=lambda j: (best[j] < 0.05, home[j], -best[j]))


def shade(relevance: float) -> tuple[int, ...]:
    full = ImageColor.getrgb(FOR if relevance > 0 else AGAINST)
    return tuple(round(255 + (channel - 255) * abs(relevance)) for channel in full)


def heat_map(relevance: Tensor, classes: list[str], labels: list[str], threshold: float, dead: Tensor) -> Image.Image:
    """Draw r_{j,c} (C, J)."""
    explanation = (
        "Each cell is how much an attribute counts, on average, when the interpreter predicts that class: 1 is "
        f"as much as any attribute. Orange counts for the class and blue against. Boxed cells pass {threshold:g}."
    )
    order = attribute_order(relevance[:DRAWN_CLASSES])[: 3 * DRAWN_CLASSES]
    if len(classes) > DRAWN_CLASSES or len(order) < len(dead):
        explanation += f" Only {DRAWN_CLASSES} classes and {len(order)} attributes fit here; global.csv has all."
    cell = 32 if len(order) <= 48 else 17
    sides = [text(name, 14 if cell > 20 else 11, width=220) for name in classes[:DRAWN_CLASSES]]
    headings = [labels[j] + (" (dead)" if dead[j] else "") for j in order]
    tops = [text(words, 12, MUTED, width=200).transpose(Image.Transpose.ROTATE_90) for words in headings]
    left = max(side.width for side in sides) + 10
    top = max(label.height for label in tops) + 6
    picture = Image.new("RGB", (left + cell * len(order) + 1, top + cell * len(sides) + 1), "white")
    draw = ImageDraw.Draw(picture)
    for x, label in enumerate(tops):
        picture.paste(label, (left + x * cell + (cell - label.width) // 2, top - 4 - label.height))
    for y, side in enumerate(sides):
        values = relevance[y, order].tolist()
        upper = top + y * cell
        picture.paste(side, (left - 8 - side.width, upper + (cell - side.height) // 2))
        if math.isnan(values[0]):
            picture.paste(text("never predicted", 11, MUTED), (left + 4, upper + (cell - 15) // 2))
            continue
        for x, value in sorted(enumerate(values), key=lambda item: item[1]):
            box = (left + x * cell, upper, left + (x + 1) * cell, upper + cell)
            draw.rectangle(box, shade(value), INK if value > threshold else FAINT)
            if abs(value) > threshold and cell > 20:
                words, font = drawable(f"{value:.2f}".replace("0.", "."), 11)
                colour = "white" if abs(value) > 0.7 else INK
                draw.text((box[0] + cell / 2, upper + cell / 2), words, colour, font, anchor="mm")
    swatches = [(Image.new("RGB", (22, 14), shade(v)), text(f"{v:g}  ", 12, MUTED)) for v in (-1, -0.5, 0.5, 1)]
    legend = row([part for pair in swatches for part in pair], 4, middle=True)
    return page("Which attributes each class relies on", explanation, [picture, legend])
