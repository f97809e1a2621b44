from pathlib import Path
from typing import Annotated

from typer import Option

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
        from flint_cli.features import report as report_engine
        from flint_cli.features import review as engine
        from flint_cli.features.report import ReportOutput
        from flint_cli.features.review import HEADINGS, ReviewOutput
        from flint_cli.run.images import DataChoice

        chosen = engine.ReviewOptions(accept or [], reject or [], reason, file, edits)
        images = report_engine.images_if_at_hand(opened, DataChoice(data, split, skip_bad))
        result = ReviewOutput.of(engine.review(opened, images, chosen))
        files = {}
        if chosen.changes_anything:
            try:
                files = ReportOutput.of(report_engine.rebuilt_report(opened, images)).write(opened.path)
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
