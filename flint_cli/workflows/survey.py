"""A questionnaire on a run's named attributes."""

import hashlib
from pathlib import Path
from typing import Any

from flint_cli.engine.survey import Key, draw_questions
from flint_cli.output.html import render_page, sample_views
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_json, write_text
from flint_cli.workflows.illustrations import example_samples


def make_survey(run: Run, seed: int, out: Path) -> dict[str, Any]:
    if run.examples is None:
        raise InputError("A survey shows training images, and this run was made with thumbnails: false.")
    questions = draw_questions({j: name for j, name in run.names.by_attribute.items() if not run.scan.dead[j]}, seed)
    samples = example_samples(run, [question.attribute for question in questions], amplified=3)
    # The page gets descriptions and pictures only: nothing in it tells which are swapped.
    shown = [{"description": q.description, "samples": sample_views(samples[q.attribute])} for q in questions]
    identity = hashlib.sha256(repr([(q["description"], q["samples"]) for q in shown]).encode()).hexdigest()[:12]
    # Keys are never replaced, so answers to an earlier survey can still be scored.
    key = write_json(out / f"key-{identity}.json", Key(survey=identity, questions=questions).model_dump())
    page = write_text(out / "survey.html", render_page("survey.html", survey=identity, questions=shown))
    swapped = sum(not question.right for question in questions)
    return {"run": str(run.path), "survey": str(page), "key": str(key), "questions": len(shown), "swapped": swapped}
