"""The paper's reader study: a page of questions, its key, and how readers' answers score."""

import hashlib
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError
from torch import Tensor

from flint_cli.features.explain import redrawn_examples
from flint_cli.output.base import Output
from flint_cli.output.html import data_uri, render_page
from flint_cli.output.pictures.tiles import map_tile, tile
from flint_cli.run.run import Run
from flint_cli.run.scan import PER_ATTRIBUTE
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, read_text, write_json, write_text
from flint_cli.support.progress import log
from flint_cli.support.records import Record

SWAPPED_SHARE = 0.4
M = TypeVar("M", bound=Record)


class Question(Record):
    attribute: int
    description: str
    right: bool


class SurveyKey(Record):
    survey: str
    questions: list[Question]


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Output):
    """`figures` has for each attribute its examples' pictures, by their captions."""

    run: Run
    questions: list[Question]
    figures: dict[int, list[dict[str, str]]]

    def to_dict(self) -> Json:
        swapped = sum(not question.right for question in self.questions)
        return {"run": str(self.run.path), "questions": len(self.questions), "swapped": swapped}

    def rows(self) -> list[Json]:
        return [question.to_dict() for question in self.questions]

    def write(self, folder: Path) -> Json:
        # The page gets descriptions and pictures only: nothing in it tells which are swapped.
        shown = [(one.description, self.figures[one.attribute]) for one in self.questions]
        identity = hashlib.sha256(repr(shown).encode()).hexdigest()[:12]
        page = write_text(folder / "survey.html", render_page("survey.html", survey=identity, questions=shown))
        # Keys are never replaced, so answers to an earlier survey can still be scored.
        key = SurveyKey(survey=identity, questions=self.questions)
        return {"survey": str(page), "key": str(write_json(folder / f"key-{identity}.json", key.to_dict()))}


def survey(run: Run, seed: int) -> Survey:
    """Every named attribute in a seeded order, 40% of them under another one's name."""
    if run.examples is None:
        raise InputError("A survey shows training images, and this run was made with thumbnails: false.")
    names = {attribute: name for attribute, name in run.names.by_attribute.items() if not run.scan.dead[attribute]}
    if len(set(names.values())) < 2:
        raise InputError("A survey needs two or more differently named attributes. Name them: flint name N TEXT")
    chance = random.Random(seed)
    order = chance.sample(sorted(names), len(names))
    swapped = chance.sample(order, round(SWAPPED_SHARE * len(order)))
    wrong = {j: chance.choice(sorted(set(names.values()) - {names[j]})) for j in swapped}
    questions = [Question(attribute=j, description=wrong.get(j, names[j]), right=j not in wrong) for j in order]
    redrawn = redrawn_examples(run, order, PER_ATTRIBUTE)
    return Survey(run, questions, {j: list(map(_figures, run.examples.of(j), redrawn[j])) for j in order})


def _figures(example: tuple[Tensor, Tensor | None], redrawn: Tensor | None) -> dict[str, str]:
    """Of an image (C, H, W) with any map (h, w), and any AM+PI picture (C, H, W)."""
    pixels, attribute_map = example
    figures = {"training image": data_uri(tile(pixels))}
    if attribute_map is not None:
        figures["where it is found"] = data_uri(map_tile(pixels, attribute_map))
    return figures if redrawn is None else figures | {"AM+PI": data_uri(tile(redrawn))}


class Response(Record):
    """What the page saves. `reader` is random, and tells a second copy of a file from a second reader."""

    survey: str
    reader: str
    answers: list[Literal["agree", "not_sure", "disagree"] | None]


class Tally(Record):
    """How many `answers` there were, and the share of each."""

    answers: int
    agree: float | None
    not_sure: float | None
    disagree: float | None


@dataclass(frozen=True, eq=False, repr=False)
class SurveyScores(Output):
    """The answers to `right` descriptions and to `wrong` ones."""

    readers: int
    unanswered: int
    right: Tally
    wrong: Tally

    def to_dict(self) -> Json:
        counts = {"readers": self.readers, "unanswered": self.unanswered}
        return counts | {"right": self.right.to_dict(), "wrong": self.wrong.to_dict()}

    def rows(self) -> list[Json]:
        return [{"description": "right"} | self.right.to_dict(), {"description": "wrong"} | self.wrong.to_dict()]

    def write(self, folder: Path) -> Json:
        return {"scores": str(write_json(folder / "scores.json", self.to_dict()))}


def score_answers(files: Sequence[Path], key_path: Path) -> SurveyScores:
    """`key_path` is a key file, or a folder that holds one for each survey made."""
    key_files = sorted(key_path.glob("key-*.json")) if key_path.is_dir() else [key_path]
    keys = {key.survey: key for key in (_read(SurveyKey, path, "a survey's key") for path in key_files)}
    counts: Counter[tuple[bool, str | None]] = Counter()
    readers: dict[tuple[str, str], Path] = {}
    for path in files:
        response = _read(Response, path, "a file of answers saved from the survey's page")
        key = keys.get(response.survey)
        if key is None or len(key.questions) != len(response.answers):
            raise InputError(f"{path} answers a survey whose key is not at {key_path}. Pass its key with --key.")
        if not any(response.answers):
            log.warning(f"{path} answers no question, so it does not count as a reader.")
            continue
        if (reader := (response.survey, response.reader)) in readers:
            raise InputError(f"{readers[reader]} and {path} are from the same reader. Keep the newer one.")
        readers[reader] = path
        counts.update((question.right, a) for question, a in zip(key.questions, response.answers, strict=True))
    unanswered = counts[True, None] + counts[False, None]
    return SurveyScores(len(readers), unanswered, _tally(counts, right=True), _tally(counts, right=False))


def _tally(counts: Counter[tuple[bool, str | None]], right: bool) -> Tally:
    given = [counts[right, answer] for answer in ("agree", "not_sure", "disagree")]
    agree, not_sure, disagree = (count / sum(given) if any(given) else None for count in given)
    return Tally(answers=sum(given), agree=agree, not_sure=not_sure, disagree=disagree)


def _read(kind: type[M], path: Path, what: str) -> M:
    try:
        return kind.model_validate_json(read_text(path))
    except ValidationError:
        raise InputError(f"{path} is not {what}.") from None
