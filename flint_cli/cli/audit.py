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
        from flint_cli.engine import audit as engine
        from flint_cli.output.audit import PAIR_HEADINGS, AuditOutput
        from flint_cli.run.images import DataChoice, open_images

        images = open_images(opened, DataChoice(data, split, skip_bad), "test")
        result = AuditOutput.of(engine.audit(opened, images, engine.AuditOptions(require or [], trials)))
        saved = result.save(out or opened.path / "audit")
        if not as_json:
            console.table(PAIR_HEADINGS, result.pair_rows())
            console.line(
                "Drop: fall in the class's probability with the region hidden. Flip: other images it wins over."
            )
            console.line(f"Wrote {saved['picture']}, and every pair to {saved['csv']}")
        finish_gated(console, saved, result.gates, result.markdown(), summary)
