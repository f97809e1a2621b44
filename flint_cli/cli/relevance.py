from typing import Annotated

from typer import Option

from flint_cli.cli import options
from flint_cli.cli.session import open_run, run_flags, session
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log


def relevance(
    threshold: Annotated[
        float | None, Option("--threshold", help="List pairs above this. Default: the recipe's, 0.2.")
    ] = None,
    per_sample: Annotated[bool, Option("--per-sample", help="Also write every image's relevances.")] = False,
    run: options.RunDir = None,
    data: options.Data = None,
    split: options.Split = None,
    skip_bad: options.SkipBad = False,
    out: options.Out = None,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Show which attributes each class relies on, as CSV and a heat map.

    Example: `flint relevance --threshold 0.3 --per-sample`
    """
    with session(quiet, as_json) as console:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"--threshold {threshold} is not between 0 and 1.")
        opened = open_run(run, device, model, trust_code)
        from flint_cli.output.summary import entry_label
        from flint_cli.run.images import DataChoice
        from flint_cli.workflows.relevance import write_relevance

        threshold = opened.threshold if threshold is None else threshold
        choice = DataChoice(data, split, skip_bad)
        result = write_relevance(opened, choice, threshold, per_sample, out or opened.path / "relevance")
        if result["never_predicted"]:
            log.warning(f"Never predicted, so without relevance: {listing(result['never_predicted'])}.")
        if as_json:
            console.json(result)
            return
        found: dict[str, list[str]] = {}
        for pair in result["pairs"]:
            found.setdefault(pair["class"], []).append(f"{entry_label(pair)} ({pair['relevance']:.2f})")
        console.table(("Class", "Attributes (relevance)"), [(name, ", ".join(row)) for name, row in found.items()])
        console.line(f"Wrote {listing(result[key] for key in ('picture', 'csv', 'samples') if key in result)}")
        console.suggest("flint", "mas", *run_flags(opened))
