"""Self-contained pages: templates filled with escaped text and embedded pictures."""

import base64
import io
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from flint_cli.engine.illustrations import Sample
from flint_cli.output import summary
from flint_cli.output.pictures.attributes import FAILED
from flint_cli.output.pictures.tiles import TILE, crop_tile, map_tile, tile
from flint_cli.support.text import without_controls


@dataclass
class SampleView:
    """A sample's pictures for a page: `plain`, `where` if it has a map, and `ampi` with its `note` if that was made."""

    plain: str
    where: str | None = None
    ampi: str | None = None
    note: str | None = None


def render_page(template: str, **content: object) -> str:
    loader = PackageLoader("flint_cli.output")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"percent": summary.percent, "number": summary.number}
    return without_controls(pages.get_template(template).render(content))


def data_uri(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "WEBP", quality=80, method=2)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def sample_views(samples: list[Sample], side: int = TILE) -> list[SampleView]:
    views = []
    for sample in samples:
        view = SampleView(data_uri(tile(sample.pixels, side)))
        if sample.attribute_map is not None:
            view.where = data_uri(map_tile(sample.pixels, sample.attribute_map, side))
        result = sample.amplified
        if result and result.failed:
            view.ampi = data_uri(crop_tile(sample.pixels, sample.attribute_map, side))
            view.note = FAILED
        elif result:
            view.ampi = data_uri(tile(result.pixels, side))
            view.note = f"AM+PI {result.before:.1f} → {result.after:.1f}"
        views.append(view)
    return views
