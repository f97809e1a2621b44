"""The command that does everything, and those that write its page again."""

import time
from pathlib import Path
from typing import Any

import flint_cli
from flint_cli.cli import flags
from flint_cli.cli.flags import flag, switch
from flint_cli.cli.replay import replayed
from flint_cli.cli.session import Session, command
from flint_cli.config.class_files import class_list
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

OF_A_MODEL = ("weights", "layers", "recipe", "settings", "transform", "head", "prompt")


@command(
    *flags.MODEL,
    flags.DATA,
    *flags.JUDGING,
    *flags.FINDINGS,
    flags.FIELD,
    flags.LABELS,
    flag("--budget", str, "Aim to finish in this time, such as 5m, by doing less.", metavar="TIME"),
    *flags.CLASSIFIER,
    flags.POSTHOC_RECIPE,
    flags.SET,
    switch("--no-names", "Suggest no names, and download nothing."),
    flags.NAMER,
    flags.VOCABULARY,
    flag("--run", Path, "Check this finished run instead of making a new one."),
    flag("--out", Path, "Save the results here instead of in ./runs."),
    *flags.FITTING,
)
@replayed
def check(session: Session, classes: str | None, no_names: bool, namer: str | None, **keywords: Any) -> None:
    """Find out what is wrong with a classifier, and what to do about it.

    Example: `flint check --model torchvision:resnet50 --weights finetuned.pt --data photos/`

    It learns which visual patterns the classifier uses, names them, tests them for shortcuts, looks for groups of
    images that fail, and writes an HTML report.
    """
    if session.run and (classes or any(map(keywords.get, OF_A_MODEL))):
        raise InputError("That run is fitted already. Drop --run, or the flags for a model, such as --weights.")
    if not (session.run or session.model or keywords.get("recipe")):
        raise InputError("Give --model, --weights and --data, or a finished run with --run.")
    keywords["started"] = time.monotonic()  # Loading torch and opening the run count against the budget.
    keywords["namer"] = None if no_names else namer or DEFAULT_NAMER
    try:
        with session.all_processes():
            model = session.open_run() if session.run else session.model
            result = flint_cli.check(model, classes=class_list(classes), **session.run_keywords, **keywords)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Repeat the same command to go on from here.") from None
    for paragraph in result.paragraphs():
        session.paragraph(paragraph)
    if result["next"]:
        session.line("", f"  {result['next']}")
    session.line("")
    try:
        session.finish_gated(result, result)
    finally:
        session.line(f"Report: {result['report']}")


@command(*flags.FINDINGS, *flags.ANALYSIS)
def report(session: Session, **keywords: Any) -> None:
    """Write everything that is known about a run as one HTML file.

    Example: `flint report --run runs/new --out public/`
    """
    saved = session.deliver(flint_cli.report(session.open_run(), **keywords), "")
    session.line(f"Wrote {saved['report']} ({saved['bytes'] / 1e6:.1f} MB)")


@command(
    flag("--accept", list[int], "Finding N is fair evidence, so let it pass.", metavar="N"),
    flag("--confirm --reject", list[int], "Finding N is a shortcut, so gate on it and repair it.", metavar="N"),
    flag("--withdraw", list[int], "Take back the decision on finding N.", metavar="N"),
    flag("--reason", str, "Record this reason with the decisions.", ""),
    flag("--review", Path, "Add the decisions to this file instead of the run's own.", name="file"),
    flag("--edits", str, "Apply edits made in the report, which gives you this value."),
    flag("--out", Path, "Rebuild the report here instead of in the run."),
    *flags.without(flags.ANALYSIS, "out"),
)
def review(session: Session, data: Path | None, split: str | None, skip_bad: bool, **keywords: Any) -> None:
    """List the findings, and record which are fair evidence and which are shortcuts.

    Example: `flint review --accept 1 --reason "Boats are always on water" --review review.yaml`

    You can repeat each flag. The decisions go in a file that you can commit and give to later checks.
    """
    run = session.open_run()
    from flint_cli.features.review import HEADINGS

    result = flint_cli.review(run, data, split=split, skip_bad=skip_bad, **keywords)
    files = {}
    if any(map(keywords.get, ("accept", "confirm", "withdraw", "edits"))):
        try:
            page = flint_cli.report(run, data, split=split, skip_bad=skip_bad).deliver(session.out, "", session.force)
            files = {key: page[key] for key in ("report", "bytes")}
        except InputError as error:
            log.warning(f"The decisions are saved, but the page was not rebuilt. {error}")
    session.json(result.to_dict() | files)
    if rows := result.table_rows():
        session.table(HEADINGS, rows)
    session.line(*result.advice())
    if files:
        session.line(f"Rebuilt {files['report']}")
