from pathlib import Path
from typing import Annotated

from typer import Option

import flint_cli
from flint_cli.cli import options
from flint_cli.cli.session import open_run, session
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log


def review(
    accept: Annotated[
        list[int] | None, Option("--accept", metavar="N", help="Finding N is fair evidence; may be repeated.")
    ] = None,
    reject: Annotated[
        list[int] | None, Option("--reject", metavar="N", help="Finding N is a fault; may be repeated.")
    ] = None,
    reason: Annotated[str, Option("--reason", help="Why, for whoever reads the file later.")] = "",
    file: Annotated[
        Path | None, Option("--review", help="The file of decisions to add to. Default: the run's own.")
    ] = None,
    edits: Annotated[
        str | None, Option("--edits", help="The edits made on the page, as its command gives them.")
    ] = None,
    run: options.RunDir = None,
    data: options.Data = None,
    split: options.Split = None,
    skip_bad: options.SkipBad = False,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """List the findings, and accept or reject each once. The decisions go in a file that you commit.

    Example: `flint review --accept 1 --reason "Boats are always on water" --review review.yaml`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code)
        from flint_cli.features.review import HEADINGS

        result = flint_cli.review(
            opened,
            data,
            accept=accept or [],
            reject=reject or [],
            reason=reason,
            file=file,
            edits=edits,
            split=split,
            skip_bad=skip_bad,
        )
        files = {}
        if accept or reject or edits:
            try:
                files = flint_cli.report(opened, data, split=split, skip_bad=skip_bad).write(opened.path)
            except InputError as error:
                log.warning(f"The decisions are saved, but the page was not rebuilt. {error}")
        if as_json:
            console.json(result.to_dict() | files)
            return
        if rows := result.table_rows():
            console.table(HEADINGS, rows)
        console.line(result.advice())
        if files:
            console.line(f"Rebuilt {files['report']}")
