"""The paper's reader study: which descriptions to swap, and the pictures to show."""

import random
from dataclasses import dataclass

from flint_cli.features.explain import Sample, example_samples
from flint_cli.features.survey.scores import Question
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError

SWAPPED_SHARE = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    run: Run
    questions: list[Question]
    samples: dict[int, list[Sample]]


def survey(run: Run, seed: int) -> Survey:
    if run.examples is None:
        raise InputError("A survey shows training images, and this run was made with thumbnails: false.")
    names = {attribute: name for attribute, name in run.names.by_attribute.items() if not run.scan.dead[attribute]}
    questions = draw_questions(names, seed)
    return Survey(run, questions, example_samples(run, [question.attribute for question in questions], amplified=3))


def draw_questions(names: dict[int, str], seed: int) -> list[Question]:
    """Every named attribute in a seeded order, 40% of them under another one's name."""
    if len(set(names.values())) < 2:
        raise InputError("A survey needs two or more differently named attributes. Name them: flint name N TEXT")
    chance = random.Random(seed)
    order = chance.sample(sorted(names), len(names))
    swapped = chance.sample(order, round(SWAPPED_SHARE * len(order)))
    wrong = {j: chance.choice(sorted(set(names.values()) - {names[j]})) for j in swapped}
    return [Question(attribute=j, description=wrong.get(j, names[j]), right=j not in wrong) for j in order]
