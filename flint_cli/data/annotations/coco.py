"""A COCO JSON file: polygons where an object has them, and otherwise its box."""

from collections import defaultdict
from pathlib import Path

from flint_cli.data.annotations.matching import Matcher
from flint_cli.data.annotations.regions import Region, Shape, Shapes, numbers, polygon, sized_box
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, parse_json, read_text


def read_coco(path: Path, matcher: Matcher) -> dict[str, Region]:
    try:
        return _regions(parse_json(read_text(path)), path, matcher)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not COCO JSON: {fault}. Export it with 'images' (id, file_name) and "
            "'annotations' (image_id, bbox)."
        ) from None


def _regions(coco: Json, path: Path, matcher: Matcher) -> dict[str, Region]:
    images = coco["images"]
    if len({str(image["id"]) for image in images}) < len(images):
        raise InputError(f"{path} gives one id to several images, as happens when files are joined. Renumber them.")
    categories = {str(category["id"]): category.get("name") for category in coco.get("categories") or []}
    objects = defaultdict(list)
    for item in coco["annotations"]:
        objects[str(item["image_id"])].append(item)
    names = matcher.match(image["file_name"] for image in images)
    regions: dict[str, Region] = {}
    for image in images:
        if name := names.get(image["file_name"]):
            source = f"{path}, image '{image['file_name']}'"
            if name in regions:
                raise InputError(f"{source} is listed twice. Keep one, or give more of each image's path.")
            items = [(item, categories.get(str(item.get("category_id")))) for item in objects[str(image["id"])]]
            shapes = [shape.called(category) for item, category in items for shape in _shapes(item, source)]
            declared = numbers([image.get("width") or 0, image.get("height") or 0], source)
            regions[name] = Shapes(shapes, declared=declared)
    return regions


def _shapes(item: Json, source: str) -> list[Shape]:
    outlines = item.get("segmentation")
    # A run-length mask is a dict, and COCO itself has a few outlines of under three points.
    outlines = [outline for outline in outlines if len(outline) >= 6] if isinstance(outlines, list) else []
    polygons = [polygon(numbers(outline, source), source) for outline in outlines]
    return polygons or [sized_box(numbers(item["bbox"], source), source)]
