from typing import Annotated

from typer import Option

from flint_cli.cli import options
from flint_cli.cli.session import finish_gated, open_run, session
from flint_cli.support.progress import log


def evaluate(
    require: options.Require = None,
    summary: options.Summary = None,
    deletion_images: Annotated[
        int | None, Option("--deletion-images", min=0, help="Images for deletion. Default: 1000 small or 128 large.")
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
    """Measure how well the interpreter speaks for the classifier, and gate on it.

    Example: `flint evaluate --run runs/new --require 'fidelity>=0.98' --require 'overlap<=0.5'`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code, gated=bool(require))
        from flint_cli.output.summary import METRIC_HEADINGS, disagreement_accuracy, metric_rows, percent
        from flint_cli.run.images import DataChoice
        from flint_cli.workflows.evaluate import evaluate_run

        folder = out or opened.path / "evaluate"
        result = evaluate_run(opened, DataChoice(data, split, skip_bad), require or [], folder, deletion_images)
        for warning in result["warnings"]:
            log.warning(warning)
        if not as_json:
            console.table(METRIC_HEADINGS, metric_rows(result))
            weakest = sorted(
                result["per_class"].items(), key=lambda item: (not item[1]["images"], item[1]["fidelity"] or 0)
            )
            rows = [(name, f"{r['images']:,}", percent(r["fidelity"]), percent(r["accuracy"])) for name, r in weakest]
            console.table(("Class, weakest first", "Predicted", "Fidelity", "Accuracy"), rows[:20])
            console.line(f"They disagree on {result['disagreements']:,} images. {disagreement_accuracy(result)}")
            console.line(f"Wrote the disagreements, the conciseness curve and all figures to {folder}")
        finish_gated(console, result, folder / "evaluation.md", summary)
