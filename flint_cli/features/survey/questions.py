"""The paper's reader study, as a page and its key."""

import hashlib
import random
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from flint_cli.features.explain import redrawn_examples
from flint_cli.features.survey.scores import Question, SurveyKey
from flint_cli.output.base import Output
from flint_cli.output.html import data_uri, render_page
from flint_cli.output.pictures.tiles import map_tile, tile
from flint_cli.run.run import Run
from flint_cli.run.scan import PER_ATTRIBUTE
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, write_json, write_text

SWAPPED_SHARE = 0.4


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
