"""A folder of YOLO text files, one for each image. A line is a class, then a box or a polygon in fractions."""

from pathlib import Path

from flint_cli.data.annotations.matching import Matcher
from flint_cli.data.annotations.regions import Region, Shape, Shapes, numbers, polygon, sized_box
from flint_cli.support.files import read_text


def read_yolo(folder: Path, matcher: Matcher) -> dict[str, Region]:
    return {name: _read(path) for name, path in matcher.match_files(folder.rglob("*.[tT][xX][tT]")).items()}


def _read(path: Path) -> Shapes:
    lines = enumerate(read_text(path).splitlines(), 1)
    shapes = [_shape(line, f"{path}, line {number}").called(line.split()[0]) for number, line in lines if line.strip()]
    return Shapes(shapes, fractions=True)


def _shape(line: str, source: str) -> Shape:
    values = numbers(line.split()[1:], source)
    if len(values) not in (4, 5):  # A detector adds its confidence as a fifth.
        return polygon(values, source)
    x, y, width, height = values[:4]
    return sized_box([x - width / 2, y - height / 2, width, height], source)
