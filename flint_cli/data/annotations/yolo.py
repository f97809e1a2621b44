"""A folder of YOLO text files, one for each image. A line is a class, then a box or a polygon in fractions."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from flint_cli.config.class_files import class_list
from flint_cli.config.fields import MAX_CLASSES
from flint_cli.data.annotations.objects import OVERHANG, Objects, Shape, Shapes, numbers, polygon, sized_box
from flint_cli.data.dataset_yaml import DatasetYaml
from flint_cli.data.labels import as_number
from flint_cli.data.lookup import Matcher
from flint_cli.data.samples import BY_LIST, BY_NUMBERS
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text
from flint_cli.support.ledger import account

NAME_FILES = ("classes.txt", "obj.names")


def read_yolo(files: list[Path], matcher: Matcher) -> Objects:
    texts = [path for path in files if path.suffix.lower() == ".txt"]
    matched = {name: paths[-1] for name, paths in matcher.match_files(texts).items()}
    if not matched:
        return Objects({})
    lines = {name: [line.split() for line in read_text(path).splitlines()] for name, path in matched.items()}
    stated = DatasetYaml.near(matcher.given)
    lists = [stated.path] if stated and stated.names else [path for path in files if path.name in NAME_FILES]
    names = class_list(str(lists[0])) or [] if lists else []
    if names:
        account(lists[0], "class names", len(names), {})
    if not stated and _have_keypoints([words[1:] for own in lines.values() for words in own if words]):
        raise InputError(
            f"The lines in {matcher.given} look like boxes followed by keypoints. Put the data set's YAML file beside "
            "that folder: with its `kpt_shape` if they are, or with only its `names` if they are polygons."
        )
    keypoints = stated.keypoint_values if stated else 0
    regions = {}
    for name, path in matched.items():
        places = {f"{path}, line {number}": words for number, words in enumerate(lines[name], 1) if words}
        regions[name] = Shapes([_shape(words, place, names, keypoints) for place, words in places.items()], True)
    found = Objects(regions, listed=names, is_exhaustive=True)
    are_numbers = all(shape.name.isdecimal() for shape in found.shapes if shape.name)
    return replace(found, ordered_by=BY_LIST if names else BY_NUMBERS) if names or are_numbers else found


def _shape(words: list[str], source: str, names: list[str], keypoints: int) -> Shape:
    shape = Shape.read(words[0], source, lambda: [_outline(numbers(words[1:]), keypoints)])
    number = as_number(words[0])
    if number is None:
        return shape
    if number % 1 or not 0 <= number < (len(names) or MAX_CLASSES):
        among = f"one of the {len(names)} that the data set names" if names else "a whole number from 0"
        return replace(shape, name="", fault=shape.fault or f"has the class {words[0]}, which is not {among}")
    return replace(shape, name=names[int(number)] if names else str(int(number)))


def _outline(values: list[float], keypoints: int) -> np.ndarray:
    if len(values) - 4 not in (0, 1, keypoints, keypoints + 1):  # A detector adds its confidence.
        if keypoints:
            raise ValueError(f"has {len(values)} numbers, but a box and the keypoints of kpt_shape are {4 + keypoints}")
        return polygon(values)
    x, y, width, height = values[:4]
    return sized_box([x - width / 2, y - height / 2, width, height])


def _have_keypoints(lines: list[list[str]]) -> bool:
    """Whether all lines are as long, and each starts with a box in the image that most of its points lie in."""
    with suppress(ValueError):
        values = np.array(lines, float)
        if values.ndim != 2 or values.shape[1] < 6:
            return False
        centres, halves, rest = values[:, None, :2], values[:, None, 2:4] / 2 + OVERHANG, values[:, 4:]
        depth = 3 if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all() else 2
        points = rest.reshape(len(rest), -1, depth)[..., :2]
        are_inside = (np.abs(points - centres) <= halves).all(2) | (points == 0).all(2)
        are_boxes = (np.abs(centres - 0.5) + halves <= 0.5 + 2 * OVERHANG).all(2)
        return bool(are_inside.mean() > 0.8 and are_boxes.mean() > 0.95)
    return False
