from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import flint_cli
from flint_cli.cli import options
from flint_cli.cli.session import open_run, session
from flint_cli.run.folders import find_run
from flint_cli.support.progress import log


def make(
    seed: Annotated[int, Option("--seed", min=0, help="Seed the order of the questions and the swaps.")] = 0,
    run: options.RunDir = None,
    out: options.Out = None,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    force: options.Force = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a questionnaire that asks people whether the attributes' names fit their pictures.

    Example: `flint survey make --seed 1`

    Some names are swapped on purpose. A separate answer key says which.
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code)
        result = flint_cli.survey_make(opened, seed=seed).deliver(out, "survey", force)
        if as_json:
            console.json(result)
            return
        console.line(f"Send readers {result['survey']}: {result['questions']} questions, {result['swapped']} swapped.")
        console.line(f"Keep the key to yourself: {result['key']}")
        console.suggest("flint", "survey", "score", "ANSWERS.json", "--key", result["key"])


def score(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Score these files of answers that people saved.")],
    key: Annotated[Path | None, Option("--key", help="Use this key, or folder of keys, instead of the run's.")] = None,
    run: options.RunDir = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Count how often people agreed with the right names and with the swapped ones.

    Example: `flint survey score answers/*.json`
    """
    with session(quiet, as_json) as console:
        from flint_cli.output.summary import percent

        key = key or find_run(run) / "survey"
        log.info(f"Key: {key}")
        result = flint_cli.survey_score(files, key)
        if as_json:
            console.json(result.to_dict())
            return
        rows = [
            (kind, str(tally.answers), percent(tally.agree), percent(tally.not_sure), percent(tally.disagree))
            for kind, tally in (("right", result.right), ("wrong", result.wrong))
        ]
        console.table(("Description", "Answers", "Agree", "Not sure", "Disagree"), rows)
        console.line(f"Readers: {result.readers}. Questions left unanswered: {result.unanswered}.")
