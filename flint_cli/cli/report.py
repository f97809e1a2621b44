from flint_cli.cli import options
from flint_cli.cli.session import open_run, session


def report(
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
    """Write the whole run as one HTML file that opens anywhere.

    Example: `flint report --run runs/new --out public/`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code)
        from flint_cli.run.images import DataChoice
        from flint_cli.workflows.report import write_report

        path = write_report(opened, DataChoice(data, split, skip_bad), out or opened.path)
        if as_json:
            console.json({"run": str(opened.path), "report": str(path), "bytes": path.stat().st_size})
        else:
            console.line(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")
