"""An attribute's examples as pictures for a page."""

from dataclasses import dataclass

from flint_cli.features.explain.illustrations import Sample
from flint_cli.features.explain.output.attribute_picture import FAILED
from flint_cli.output.html import data_uri
from flint_cli.output.pictures.tiles import TILE, crop_tile, map_tile, tile


@dataclass
class SampleView:
    """A sample's pictures for a page: `plain`, `where` if it has a map, and `ampi` with its `note` if that was made."""

    plain: str
    where: str | None = None
    ampi: str | None = None
    note: str | None = None


def sample_views(samples: list[Sample]) -> list[SampleView]:
    views = []
    for sample in samples:
        view = SampleView(data_uri(tile(sample.pixels, TILE)))
        if sample.attribute_map is not None:
            view.where = data_uri(map_tile(sample.pixels, sample.attribute_map, TILE))
        result = sample.amplified
        if result and result.failed:
            view.ampi = data_uri(crop_tile(sample.pixels, sample.attribute_map, TILE))
            view.note = FAILED
        elif result:
            view.ampi = data_uri(tile(result.pixels, TILE))
            view.note = f"AM+PI {result.before:.1f} → {result.after:.1f}"
        views.append(view)
    return views
