"""The picture of an audit's strongest findings."""

from PIL import Image

from flint_cli.engine.pairs import Demonstration, Pair
from flint_cli.output.pictures.drawing import MUTED, captioned, column, grid, page, row, text
from flint_cli.output.pictures.tiles import map_tile, tile


def audit_picture(shown: list[tuple[str, Pair, Demonstration]], classes: list[str]) -> Image.Image:
    """Each entry is an attribute's label, its pair from the audit's JSON, and a typical trial."""
    panels = []
    for label, pair, case in shown:
        tiles = [
            captioned(map_tile(case.pixels, case.attribute_map), f"as it is: {case.probabilities[0]:.0%} sure"),
            captioned(tile(case.hidden), f"hidden: {case.probabilities[1]:.0%} sure"),
        ]
        figures = [
            f"Fires on {pair.share:.0%} of the class and covers {pair.area:.0%} of the image.",
            f"Hidden, the class's probability drops {pair.drop:.2f} (a random region: {pair.drop_random:.2f}).",
        ]
        if case.pasted is not None and case.pasted_classes:
            was, now = (classes[index] for index in case.pasted_classes)
            tiles.append(column([captioned(tile(case.pasted), f"pasted on {was}"), text(f"→ {now}", 12, width=144)], 0))
            figures.append(f"Pasted into other classes' images, it flips {pair.flip:.0%} of them.")
        title = text(f"{pair.class_name}: attribute {label}", 16, bold=True, width=450)
        panels.append(column([title, column([text(line, 13, MUTED) for line in figures], 0), row(tiles, 6)], 5))
    explanation = (
        "These tests are on the classifier itself, strongest for their size first, each with a typical case. "
        "A region that is not part of the object, yet flips other images to the class, is a shortcut."
    )
    body = grid(panels, 2, 26) if panels else text("No attribute fires on these images.")
    return page("What the attributes do to the classifier", explanation, [body])
