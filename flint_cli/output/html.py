"""Self-contained pages: templates filled with escaped text and embedded pictures."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from flint_cli.output import summary
from flint_cli.support.text import without_controls


def render_page(template: str, **content: object) -> str:
    loader = PackageLoader("flint_cli.output")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"percent": summary.percent, "number": summary.number}
    return without_controls(pages.get_template(template).render(content))


def data_uri(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "WEBP", quality=80, method=2)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
