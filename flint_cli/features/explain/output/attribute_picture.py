"""Pictures of attributes: their strongest images, with or without AM+PI."""

from collections.abc import Iterable, Sequence

from PIL import Image
from torch import Tensor

from flint_cli.features.explain.illustrations import Sample
from flint_cli.output.pictures.drawing import MUTED, bar, captioned, column, grid, page, row, text
from flint_cli.output.pictures.tiles import TILE, crop_tile, map_tile, tile

WHERE = "The orange outline is where the attribute fires."
AMPI = "AM+PI dims the image, then redraws it to excite the attribute more: what stands out is what it responds to."
FAILED = "crop (AM+PI failed)"


def ampi_tile(sample: Sample) -> Image.Image:
    """The sample's AM+PI picture or, where that shows nothing, a close view of the image itself."""
    amplified = sample.amplified
    assert amplified
    if amplified.failed:
        return captioned(crop_tile(sample.pixels, sample.attribute_map), FAILED)
    return captioned(tile(amplified.pixels), f"AM+PI: {amplified.before:.1f} → {amplified.after:.1f}")


def attribute_heading(label: str, relevance: float | None) -> Image.Image:
    measure = [] if relevance is None else [bar(relevance, 110), text(f"relevance {relevance:.2f}", 13, MUTED)]
    return row([text(f"Attribute {label}", 16, bold=True, width=460), *measure], 12, middle=True)


def class_sheet(
    name: str, attributes: Sequence[tuple[str, float | None, Iterable[Sample]]], has_maps: bool, amplified: bool
) -> Image.Image:
    """One row for each of a class's attributes: its label, relevance and samples."""
    rows = []
    for label, relevance, samples in attributes:
        groups = []
        for sample in samples:
            tiles = [captioned(tile(sample.pixels), f"activation {sample.activation:.1f}")]
            if sample.attribute_map is not None:
                tiles.append(captioned(map_tile(sample.pixels, sample.attribute_map), "where it fires"))
            groups.append(row(tiles + ([ampi_tile(sample)] if sample.amplified else []), 3))
        body = grid(groups, 3, 18) if groups else text("It fires on no image of this class.", 14, MUTED)
        rows.append(column([attribute_heading(label, relevance), body], 6))
    explanation = "Each row is one attribute, on the images of this class that activate it most."
    if has_maps:
        explanation += f" {WHERE}"
    if amplified:
        explanation += f" {AMPI}"
    return page(f"What the model looks for in: {name}", explanation, rows)


def example_strip(examples: list[tuple[Tensor, Tensor | None]], side: int = TILE) -> Image.Image:
    return row([map_tile(pixels, attribute_map, side) for pixels, attribute_map in examples], 3)
