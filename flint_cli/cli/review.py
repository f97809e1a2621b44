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
        list[int] | None,
        Option("--accept", metavar="N", help="Accept finding N as fair evidence. You can repeat this flag."),
    ] = None,
    reject: Annotated[
        list[int] | None, Option("--reject", metavar="N", help="Reject finding N as a fault. You can repeat this flag.")
    ] = None,
    reason: Annotated[str, Option("--reason", help="Record this reason with the decisions.")] = "",
    file: Annotated[
        Path | None, Option("--review", help="Add the decisions to this file instead of the run's own.")
    ] = None,
    edits: Annotated[
        str | None, Option("--edits", help="Apply edits made in the report, which gives you this value.")
    ] = None,
    run: options.RunDir = None,
    data: options.Data = None,
    split: options.Split = None,
    skip_bad: options.SkipBad = False,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    force: options.Force = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """List the audit's findings, and record which of them you accept or reject.

    Example: `flint review --accept 1 --reason "Boats are always on water" --review review.yaml`

    The decisions go in a file that you can commit and give to later checks.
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
                page = flint_cli.report(opened, data, split=split, skip_bad=skip_bad).deliver(None, "", force)
                files = {key: page[key] for key in ("report", "bytes")}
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
