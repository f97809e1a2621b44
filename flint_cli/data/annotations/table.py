"""A CSV file with a row for each box."""

import re
from collections import defaultdict
from pathlib import Path

from flint_cli.data.annotations.matching import Matcher
from flint_cli.data.annotations.regions import Region, Shapes, box, numbers, sized_box
from flint_cli.data.columns import LABEL_HEADINGS
from flint_cli.data.groups import only_column
from flint_cli.data.sheet import Row, Sheet, read_sheet
from flint_cli.support.errors import InputError

# Patterns for `plain` headings.
CORNERS = ("(b?box)?(xmin|left|x1)", "(b?box)?(ymin|top|y1)", "(b?box)?(xmax|right|x2)", "(b?box)?(ymax|bottom|y2)")
SIZED = ("(b?box)?(x|xmin|left)", "(b?box)?(y|ymin|top)", "(b?box)?(w|width)", "(b?box)?(h|height)")
IMAGE_SIZE = ("(image|img)(w|width)", "(image|img)(h|height)")


def read_table(path: Path, matcher: Matcher) -> dict[str, Region]:
    sheet = read_sheet(path, lambda text: bool(matcher.find(text)), [*CORNERS, *SIZED])
    corners = _columns(sheet, CORNERS)
    columns = corners or _columns(sheet, SIZED)
    if not columns:
        raise InputError(
            f"{path} has no columns for a box; found {sheet.quoted(range(len(sheet.headings)))}. "
            "Head them xmin, ymin, xmax, ymax, or x, y, width, height."
        )
    # Beside corners, a bare width and height are the image's, as in TensorFlow's and Roboflow's exports.
    size = _columns(sheet, IMAGE_SIZE) or (_columns(sheet, ("width", "height")) if corners else [])
    image = only_column(sheet, sheet.image_columns(lambda text: bool(matcher.find(text))), "image")
    label = sheet.headed((*LABEL_HEADINGS, "name|object"), range(len(sheet.headings)))
    names = matcher.match(sheet.values(image))
    make = box if corners else sized_box
    shapes = defaultdict(list)
    declared = {}
    for row in sheet.rows:
        if (name := names.get(row.cells[image])) and any(row.cells[column] for column in columns):
            source = f"{path}, line {row.line}"
            shape = make(_numbers(row, columns, source), source)
            shapes[name].append(shape.called(label and row.cells[label[0]]))
            declared[name] = _numbers(row, size, source) or [0, 0]
    fractions = all(shape.points.max() < 2 for found in shapes.values() for shape in found)
    return {name: Shapes(shapes[name], fractions, declared.get(name, [0, 0])) for name in names.values()}


def _columns(sheet: Sheet, patterns: tuple[str, ...]) -> list[int]:
    """A column for each pattern, or none at all."""
    found = [sheet.headed([pattern], range(len(sheet.headings))) for pattern in patterns]
    if not all(found):
        return []
    for columns in found:
        if len(columns) > 1:
            raise InputError(f"{sheet.path} has the columns {sheet.quoted(columns)} for one coordinate. Keep one.")
    return [columns[0] for columns in found]


def _numbers(row: Row, columns: list[int], source: str) -> list[float]:
    cells = [row.cells[column] for column in columns]
    for cell in cells:
        if re.fullmatch(r"[1-9]\d?,\d{3}", cell):
            raise InputError(f"{source}: the comma in '{cell}' could mark thousands or decimals. Write it without one.")
    return numbers(cells, source)
