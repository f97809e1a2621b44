import flint_cli
from flint_cli.cli import options
from flint_cli.cli.session import open_run, session


def report(
    subject: options.Subject = None,
    review: options.Review = None,
    run: options.RunDir = None,
    data: options.Data = None,
    split: options.Split = None,
    skip_bad: options.SkipBad = False,
    out: options.Out = None,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    force: options.Force = False,
    download: options.Download = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write everything that is known about a run as one HTML file.

    Example: `flint report --run runs/new --out public/`
    """
    with session(quiet, as_json, download) as console:
        opened = open_run(run, device, model, trust_code)
        result = flint_cli.report(opened, data, split=split, subject=subject, review=review, skip_bad=skip_bad)
        saved = result.deliver(out, "", force)
        if as_json:
            console.json(saved)
        else:
            console.line(f"Wrote {saved['report']} ({saved['bytes'] / 1e6:.1f} MB)")
