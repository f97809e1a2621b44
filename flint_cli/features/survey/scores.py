"""How readers' answers to a survey score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from flint_cli.output.base import Output
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, read_text, write_json
from flint_cli.support.progress import log
from flint_cli.support.records import Record

M = TypeVar("M", bound=Record)


class Question(Record):
    attribute: int
    description: str
    right: bool


class SurveyKey(Record):
    survey: str
    questions: list[Question]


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
