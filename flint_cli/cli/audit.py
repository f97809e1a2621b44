from typing import Annotated

from typer import Option

from flint_cli.cli import options
from flint_cli.cli.session import finish_gated, open_run, session


def audit(
    require: options.Require = None,
    summary: options.Summary = None,
    trials: Annotated[
        int | None, Option("--trials", min=1, max=1000, help="Images per test. Default: 100 small or 16 large.")
    ] = None,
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
    """Test each attribute on the classifier itself, to find shortcuts.

    Example: `flint audit --run runs/new --require 'drop[watermark]<=0.05'`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code, gated=bool(require))
        from flint_cli.output.summary import AUDIT_HEADINGS, audit_rows
        from flint_cli.run.images import DataChoice
        from flint_cli.workflows.audit import audit_run

        folder = out or opened.path / "audit"
        result = audit_run(opened, DataChoice(data, split, skip_bad), require or [], folder, trials)
        if not as_json:
            console.table(AUDIT_HEADINGS, audit_rows(result["pairs"]))
            console.line(
                "Drop: fall in the class's probability with the region hidden. Flip: other images it wins over."
            )
            console.line(f"Wrote {result['picture']}, and every pair to {result['csv']}")
        finish_gated(console, result, folder / "audit.md", summary)
