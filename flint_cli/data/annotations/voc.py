"""A folder of Pascal VOC XML files, one for each image."""

from pathlib import Path
from xml.etree import ElementTree

from flint_cli.data.annotations.matching import Matcher
from flint_cli.data.annotations.regions import Region, Shapes, box, numbers
from flint_cli.support.errors import InputError

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(folder: Path, matcher: Matcher) -> dict[str, Region]:
    """Files go by their own names, since the <filename> inside is often left over from before a renaming."""
    return {name: _read(path) for name, path in matcher.match_files(folder.rglob("*.[xX][mM][lL]")).items()}


def _read(path: Path) -> Shapes:
    source = str(path)
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as XML: {error}. Export it again as Pascal VOC.") from None
    if root.tag != "annotation":
        raise InputError(f"{path} starts with <{root.tag}>, not <annotation>. Export it as Pascal VOC.")
    corners = [[item.findtext(f"bndbox/{corner}") for corner in CORNERS] for item in root.findall("object")]
    declared = numbers([root.findtext("size/width") or 0, root.findtext("size/height") or 0], source)
    names = [item.findtext("name") for item in root.findall("object")]
    shapes = [box(numbers(texts, source), source).called(name) for texts, name in zip(corners, names, strict=True)]
    return Shapes(shapes, declared=declared)
