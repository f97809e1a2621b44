"""Which format of annotations lies at a path, and the readers of COCO, CSV and VOC files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from pycocotools import mask as rle

from flint_cli.data.annotations.masks import Region, read_masks
from flint_cli.data.annotations.objects import Objects, Shape, Shapes, box, numbers, polygon, sized_box
from flint_cli.data.annotations.yolo import NAME_FILES, read_yolo
from flint_cli.data.columns import LABEL_HEADINGS
from flint_cli.data.dataset_yaml import YAML_SUFFIXES
from flint_cli.data.folders import Contents, files_below
from flint_cli.data.formats import MAX_PIXELS
from flint_cli.data.labels import as_flag
from flint_cli.data.lookup import Matcher
from flint_cli.data.samples import Samples
from flint_cli.data.sheet import Column, Sheet, headed, read_sheet
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json, parse_json, read_text

FORMS = "a folder of masks, VOC or YOLO files, a COCO or CSV file, or one box such as 0.15,0.1,0.85,0.9"
TRIED = 20
VOC_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Patterns for `plain` headings.
CORNERS = ("(b?box)?(xmin|left|x1)", "(b?box)?(ymin|top|y1)", "(b?box)?(xmax|right|x2)", "(b?box)?(ymax|bottom|y2)")
SIZED = ("(b?box)?(x|xmin|left)", "(b?box)?(y|ymin|top)", "(b?box)?(w|width)", "(b?box)?(h|height)")
IMAGE_SIZE = ("(image|img)(w|width)", "(image|img)(h|height)")


def is_coco(path: Path) -> bool:
    text = read_text(path, errors="replace") if path.suffix.lower() == ".json" else ""
    return all(f'"{key}"' in text for key in ("images", "annotations", "category_id"))


def is_box_table(path: Path) -> bool:
    text = read_text(path, errors="replace") if path.suffix.lower() in (".csv", ".tsv") else ""
    return bool(re.search(r"x_?min", text.partition("\n")[0], re.IGNORECASE))


def annotation_files(contents: Contents) -> list[Path]:
    """The boxes that came with a folder's images. A text file beside an image may be its caption."""
    stems = {path.stem for path in contents.images}
    paired = [path for path in contents.others if path.stem in stems]
    voc = [path for path in paired if path.suffix.lower() == ".xml"]
    has_names = any(path.name in NAME_FILES for path in contents.others)
    yolo = [path for path in paired if path.suffix.lower() == ".txt" and (has_names or "labels" in path.parts[-4:])]
    whole = [path for path in contents.others if path.stem not in stems and (is_coco(path) or is_box_table(path))]
    has_boxes = any("<bndbox" in read_text(path, errors="replace") for path in voc[:TRIED])
    names = [path for path in contents.others if yolo and (path.name in NAME_FILES or path.suffix in YAML_SUFFIXES)]
    return [*(voc if has_boxes else []), *yolo, *names, *whole]


def read_regions(path: Path, parts: Sequence[Samples]) -> tuple[str, Objects | Mapping[str, Region]]:
    """A description, and what the file or folder has for the images of `parts`."""
    matcher = Matcher(path, parts)
    name = path.resolve().name
    if path.is_dir():
        files = list(files_below(path))
        for kind, read in {"VOC boxes": _read_voc, "YOLO labels": read_yolo, "annotations": _read_each}.items():
            if (found := read(files, matcher)).regions:
                return f"the {kind} in {name}/", found.checked(path)
        # Masks come last, since a folder of boxes often holds copies of the photos too.
        return f"the masks in {name}/", read_masks(files, matcher)
    if path.suffix.lower() == ".json":
        return f"the COCO annotations in {name}", read_coco(path, matcher).checked(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return f"the boxes in {name}", _read_table(path, matcher).checked(path)
    raise InputError(f"{path} is not a .json or .csv file. Give {FORMS}.")


def _read_each(files: list[Path], matcher: Matcher) -> Objects:
    """A COCO or CSV file for each split. COCO's own folder also has files of keypoints, for the same images."""
    files = [path for path in files if path.name.startswith("instances") and is_coco(path)] or files
    whole = Objects({})
    for path in [path for path in files if is_coco(path) or is_box_table(path)]:
        found = (read_coco if path.suffix.lower() == ".json" else _read_table)(path, matcher.for_file(path))
        if twice := whole.regions.keys() & found.regions.keys():
            raise InputError(f"{path} and another file both annotate {min(twice)}. Give the right one as --subject.")
        regions = whole.regions | found.regions
        whole = replace(found, regions=regions, other=whole.other + found.other, listed=whole.listed + found.listed)
    return whole


def read_coco(path: Path, matcher: Matcher) -> Objects:
    try:
        return _coco_objects(parse_json(read_text(path)), path, matcher)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not COCO JSON: {fault}. Export it with 'images' (id, file_name) and "
            "'annotations' (image_id, bbox)."
        ) from None


def _coco_objects(coco: Json, path: Path, matcher: Matcher) -> Objects:
    images = coco["images"]
    if len({str(image["id"]) for image in images}) < len(images):
        raise InputError(f"{path} gives one id to several images, as happens when files are joined. Renumber them.")
    by_id = sorted(coco.get("categories") or [], key=lambda category: (len(str(category["id"])), str(category["id"])))
    categories = {str(category["id"]): str(category.get("name", "")).strip() for category in by_id}
    items = defaultdict(list)
    for item in coco["annotations"]:
        items[str(item["image_id"])].append(item)
    names = matcher.match(image["file_name"] for image in images)
    regions: dict[str, Shapes] = {}
    for image in images:
        if name := names.get(image["file_name"]):
            source = f"{path}, image '{Path(name).name}'"
            if name in regions:
                raise InputError(f"{source} is listed twice. Keep one, or give more of each image's path.")
            shapes = [_coco_shape(item, categories, source) for item in items.pop(str(image["id"]), [])]
            regions[name] = Shapes(shapes, declared=numbers([image.get("width") or 0, image.get("height") or 0]))
    other = [f"image {image_id}" for image_id, own in items.items() for _ in own]
    return Objects(regions, other, list(categories.values()), "the categories' ids")


def _coco_shape(item: Json, categories: dict[str, str], source: str) -> Shape:
    """An object's run-length mask or polygons where it has them, and otherwise its box."""
    name = categories.get(str(item.get("category_id")), "")
    if categories and "category_id" in item and str(item["category_id"]) not in categories:
        return Shape("", source, fault=f"has the category {item['category_id']}, which the file does not list")
    outlines = item.get("segmentation") or []
    is_difficult = bool(item.get("ignore"))
    if isinstance(outlines, dict):
        return _run_length(Shape(name, source, is_difficult=is_difficult), outlines)
    # COCO itself has a few outlines of under three points.
    outlines = [outline for outline in outlines if len(outline) >= 6]
    if outlines:
        return Shape.read(name, source, lambda: [polygon(numbers(outline)) for outline in outlines], is_difficult)
    return Shape.read(name, source, lambda: [sized_box(numbers(item["bbox"]))], is_difficult)


def _run_length(shape: Shape, mask: Json) -> Shape:
    height, width = map(int, mask["size"])
    if not 0 < height * width <= MAX_PIXELS or height < 0:
        return replace(shape, fault=f"has a mask of {width}x{height}. The limit is {MAX_PIXELS:,} pixels")
    encoded = {"size": [height, width], "counts": mask["counts"]}
    if isinstance(mask["counts"], list):
        if sum(mask["counts"]) != height * width:
            return replace(shape, fault=f"has runs that do not add up to its {width}x{height} pixels")
        encoded = rle.frPyObjects(encoded, height, width)
    if not 0 < rle.area(encoded) <= height * width:
        return replace(shape, fault="has a mask that is empty or damaged")
    return replace(shape, run_length=encoded)


def _read_table(path: Path, matcher: Matcher) -> Objects:
    sheet = read_sheet(path, matcher.find, [*CORNERS, *SIZED])
    corners = _columns(sheet, CORNERS)
    columns = corners or _columns(sheet, SIZED)
    if not columns:
        raise InputError(
            f"{path} has no columns for a box; found {listing(sheet.columns)}. "
            "Head them xmin, ymin, xmax, ymax, or x, y, width, height."
        )
    # Beside corners, a bare width and height are the image's, as in TensorFlow's and Roboflow's exports.
    size = _columns(sheet, IMAGE_SIZE) or (_columns(sheet, ("width", "height")) if corners else [])
    texts = sheet.image.cells
    label = headed((*LABEL_HEADINGS, "name|object"), sheet.columns)
    difficult = headed(["(is)?difficult|ignore"], sheet.columns)
    names = matcher.match(texts)
    make = box if corners else sized_box

    def shape(row: int) -> Shape:
        name = label[0].cells[row] if label else ""
        is_difficult = any(as_flag(column.cells[row]) for column in difficult)
        return Shape.read(name, sheet.at(row), lambda: [make(_numbers(row, columns))], is_difficult)

    rows = [row for row in range(len(texts)) if any(column.cells[row] for column in columns)]
    shapes = defaultdict(list)
    declared = {}
    for row in rows:
        if name := names.get(texts[row]):
            shapes[name].append(shape(row))
            with suppress(ValueError):  # Then the image's own size counts.
                declared[name] = _numbers(row, size)
    fractions = all(part.max() < 2 for found in shapes.values() for one in found for part in one.parts)
    regions = {name: Shapes(shapes[name], fractions, declared.get(name) or (0, 0)) for name in names.values()}
    other = [f"line {sheet.lines[row]}" for row in rows if texts[row] not in names]
    return Objects(regions, other, may_be_numbered=True)


def _columns(sheet: Sheet, patterns: tuple[str, ...]) -> list[Column]:
    """A column for each pattern, or none at all."""
    found = [headed([pattern], sheet.columns) for pattern in patterns]
    return [sheet.only(columns, columns[0].heading) for columns in found] if all(found) else []


def _numbers(row: int, columns: list[Column]) -> list[float]:
    cells = [column.cells[row] for column in columns]
    for cell in cells:
        if re.fullmatch(r"[1-9]\d?,\d{3}", cell):
            raise ValueError(f"has '{cell}', whose comma could mark thousands or decimals. Write it without one")
    return numbers(cells)


def _read_voc(files: list[Path], matcher: Matcher) -> Objects:
    """Files go by their own names, since the <filename> inside is often left over from before a renaming."""
    matched = matcher.match_files(path for path in files if path.suffix.lower() == ".xml")
    return Objects({name: _voc_shapes(paths[-1]) for name, paths in matched.items()})


def _voc_shapes(path: Path) -> Shapes:
    try:
        root = ElementTree.parse(path).getroot()
        declared = numbers([root.findtext("size/width") or 0, root.findtext("size/height") or 0])
    except (ElementTree.ParseError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as XML: {error}. Export it again as Pascal VOC.") from None
    if root.tag != "annotation":
        raise InputError(f"{path} starts with <{root.tag}>, not <annotation>. Export it as Pascal VOC.")
    return Shapes([_voc_shape(item, str(path)) for item in root.findall("object")], declared=declared)


def _voc_shape(item: ElementTree.Element, source: str) -> Shape:
    corners = [item.findtext(f"bndbox/{corner}") for corner in VOC_CORNERS]
    is_difficult = bool(as_flag(item.findtext("difficult", "").strip()))
    return Shape.read(item.findtext("name"), source, lambda: [box(numbers(corners))], is_difficult)
