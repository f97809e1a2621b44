"""The paper's reader study: which descriptions to swap, and how readers' answers score."""

import json
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text

SWAPPED_SHARE = 0.4
ANSWERS = ("agree", "not_sure", "disagree")
M = TypeVar("M", bound=BaseModel)


class Question(BaseModel):
    attribute: int
    description: str
    right: bool


class Key(BaseModel):
    survey: str
    questions: list[Question]


class Response(BaseModel):
    """What the page saves. `reader` is random, and tells a second copy of a file from a second reader."""

    survey: str
    reader: str
    answers: list[Literal["agree", "not_sure", "disagree"] | None]


def draw_questions(names: dict[int, str], seed: int) -> list[Question]:
    """Every named attribute in a seeded order, 40% of them under another one's name."""
    if len(set(names.values())) < 2:
        raise InputError("A survey needs two or more differently named attributes. Name them: flint name N TEXT")
    chance = random.Random(seed)
    order = chance.sample(sorted(names), len(names))
    swapped = chance.sample(order, round(SWAPPED_SHARE * len(order)))
    wrong = {j: chance.choice(sorted(set(names.values()) - {names[j]})) for j in swapped}
    return [Question(attribute=j, description=wrong.get(j, names[j]), right=j not in wrong) for j in order]


def score_answers(files: Sequence[Path], key_path: Path) -> dict[str, Any]:
    """`key_path` is a key file, or a folder that holds one for each survey made."""
    key_files = sorted(key_path.glob("key-*.json")) if key_path.is_dir() else [key_path]
    keys = {key.survey: key for key in (_read(Key, path, "a survey's key") for path in key_files)}
    counts: Counter[tuple[bool, str | None]] = Counter()
    readers: dict[tuple[str, str], Path] = {}
    for path in files:
        response = _read(Response, path, "a file of answers saved from the survey's page")
        key = keys.get(response.survey)
        if key is None or len(key.questions) != len(response.answers):
            raise InputError(f"{path} answers a survey whose key is not at {key_path}. Pass its key with --key.")
        if (reader := (response.survey, response.reader)) in readers:
            raise InputError(f"{readers[reader]} and {path} are from the same reader. Keep one.")
        readers[reader] = path
        counts.update((question.right, a) for question, a in zip(key.questions, response.answers, strict=True))
    result: dict[str, Any] = {"readers": len(readers), "unanswered": counts[True, None] + counts[False, None]}
    for kind, right in (("right", True), ("wrong", False)):
        total = sum(counts[right, answer] for answer in ANSWERS)
        result[kind] = {"answers": total} | {a: counts[right, a] / total if total else None for a in ANSWERS}
    return result


def _read(kind: type[M], path: Path, what: str) -> M:
    try:
        return kind.model_validate(json.loads(read_text(path)))
    except (json.JSONDecodeError, ValidationError):
        raise InputError(f"{path} is not {what}.") from None
