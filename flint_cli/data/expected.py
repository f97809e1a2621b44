"""`--expect`: the predictions that the user's own code made for a few images, as a table or as JSON."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy.special import expit, softmax

from flint_cli.data.columns import LABEL_HEADINGS
from flint_cli.data.labels import meaning, plain
from flint_cli.data.lookup import ImageFiles
from flint_cli.data.samples import Samples
from flint_cli.data.sheet import read_sheet
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json, read_json

MOST_IMAGES = 1000
ANSWER_HEADINGS = ("pred(icted|iction)?s?(class|label)?(name|id|idx|index)?|answer|top1", *LABEL_HEADINGS)
CONFIDENCE_HEADINGS = ("prob(a|ability)?|conf(idence)?|score",)
SCORES_HEADINGS = ("prob(s|as|abilities)|logits|scores|outputs?",)
_SCORE_PREFIX = "(p|prob|proba|probability|logit|score|output|class)?"
FORM = "Give each image's path, and its `predicted` class or a column of probabilities or logits for each class."


@dataclass(frozen=True)
class Expected:
    """Whichever are given: the `answer`, a score for each class, or one number as its `confidence`."""

    image: Path
    answer: int | None
    scores: list[float]
    confidence: float | None


def probabilities(rows: list[Expected], classes: int, has_one_answer: bool) -> list[list[dict[int, float]]]:
    """Each row's probabilities by class, in each way that the file could mean its numbers."""
    scores = [row.scores for row in rows if row.scores]
    are_chances = all(min(own) >= 0 and max(own) <= 1 for own in scores)
    if has_one_answer:
        are_chances = are_chances and all(math.isclose(sum(own), 1, abs_tol=0.02) for own in scores)
    squash = list if are_chances else softmax if has_one_answer else expit

    def read(row: Expected, is_of_last: bool) -> dict[int, float]:
        if row.confidence is None:
            return dict(enumerate(squash(row.scores))) if row.scores else {}
        return {classes - 1 if is_of_last or row.answer is None else row.answer: row.confidence}

    # A model of one output gives the probability of its second class, whatever the answer.
    return [[read(row, is_of_last) for row in rows] for is_of_last in {False, classes <= 2}]


def read_expected(path: Path, classes: list[str], parts: list[Samples]) -> list[Expected]:
    files = ImageFiles(parts, path.parent)

    def find(text: str) -> list[str]:
        return files.on_disk(text) or files.find(text)

    records = _records(path, find)
    if not 0 < len(records) <= MOST_IMAGES:
        raise InputError(f"{path} must list from 1 to {MOST_IMAGES:,} images. {FORM}")
    found = []
    for text, record in records:
        images = find(text)
        if len(images) != 1:
            fault = f"could be any of {listing(images, 3)}" if images else "is no image"
            raise InputError(f"{path}: '{text}' {fault}. Give its path, relative to this file.")
        try:
            found.append(_expected(Path(images[0]), record, classes))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}, for {text}: {error}. {FORM}") from None
    return found


def _records(path: Path, find: Callable[[str], list[str]]) -> list[tuple[str, Json]]:
    """Each image as it is written, with its values by their headings."""
    if path.suffix.lower() != ".json":
        sheet = read_sheet(path, find, [*ANSWER_HEADINGS, *CONFIDENCE_HEADINGS])
        if not sheet.has_headings:
            raise InputError(f"{path} has no headings. {FORM}")
        others = [column for column in sheet.columns if column != sheet.image and any(column.cells)]
        return [(text, {one.heading: one.cells[row] for one in others}) for row, text in enumerate(sheet.image.cells)]
    if not isinstance(content := read_json(path), dict):
        raise InputError(f"{path} must map each image's path to its class or its list of scores.")
    return [
        (text, value if isinstance(value, dict) else {"scores" if isinstance(value, list) else "predicted": value})
        for text, value in content.items()
    ]


def _expected(image: Path, record: Json, classes: list[str]) -> Expected:
    scores = _scores(record, classes)
    # Beside scores, a column such as `label` is the truth and not the model's answer.
    answer = _under(record, ANSWER_HEADINGS[:1] if scores else ANSWER_HEADINGS)
    # Of two classes, a file may give only the second's probability: under its name, or as the prediction.
    of_second = [_SCORE_PREFIX + re.escape(plain(classes[-1]))] if len(classes) <= 2 else []
    confidence = None if scores else _under(record, [*CONFIDENCE_HEADINGS, *of_second])
    if of_second and confidence is None and re.fullmatch(r"0?\.\d+", str(answer)) and answer not in classes:
        answer, confidence = None, answer
    if answer is None and not scores and (confidence is None or len(classes) > 2):
        raise ValueError("there is no prediction")
    index = None if answer is None else _class_index(str(answer), classes)
    return Expected(image, index, scores, None if confidence is None else _number(confidence))


def _scores(record: Json, classes: list[str]) -> list[float]:
    """One for each class, or none: as a list, or under each class's name or number."""
    listed = _under(record, SCORES_HEADINGS)
    if isinstance(listed, str):
        listed = re.split(r"[\s,;]+", listed.strip("[] "))
    if isinstance(listed, list):
        if len(listed) != len(classes):
            raise ValueError(f"there are {len(listed)} scores for {len(classes)} classes")
        return list(map(_number, listed))
    record = listed if isinstance(listed, dict) else record
    for names in (classes, [str(number) for number in range(len(classes))]):
        values = [record.get(name, _under(record, [_SCORE_PREFIX + re.escape(plain(name))])) for name in names]
        if None not in values:
            return list(map(_number, values))
    return []


def _under(record: Json, patterns: Iterable[str]) -> Any:
    """The value of the first key that fits the first of `patterns` that any fits, or None."""
    fitting = (value for pattern in patterns for key, value in record.items() if re.fullmatch(pattern, plain(key)))
    return next(fitting, None)


def _number(value: Any) -> float:
    text = str(value).replace(",", ".")
    number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not math.isfinite(number):
        raise ValueError(f"{value} is not a finite number")
    return number


def _class_index(text: str, classes: list[str]) -> int:
    """By name, or else by the output's number."""
    numbers = {meaning(str(index)): index for index in range(len(classes))}
    known = numbers | {meaning(name): index for index, name in enumerate(classes)}
    if meaning(text) not in known:
        raise ValueError(f"'{text}' is none of the classes {listing(classes, 5)}")
    return classes.index(text) if text in classes else known[meaning(text)]
