from typing import Any

from flint_cli.cli import options
from flint_cli.cli.console import Console
from flint_cli.cli.session import open_run, run_flags, session


def mas(
    classes: options.Classes = None,
    attributes: options.Attributes = None,
    top: options.Top = 3,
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
    """Show the images that activate each attribute most, and where it fires.

    Example: `flint mas --class cat --top 6`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code)
        from flint_cli.run.images import DataChoice
        from flint_cli.workflows.mas import write_mas

        choice, folder = DataChoice(data, split, skip_bad), out or opened.path / "mas"
        show_sheets(console, write_mas(opened, choice, classes or [], attributes or [], top, None, folder))
        console.suggest("flint", "ampi", *run_flags(opened))


def show_sheets(console: Console, result: dict[str, Any]) -> None:
    from flint_cli.output.summary import entry_label

    if console.as_json:
        console.json(result)
        return
    sheets: dict[tuple[str, str], list[str]] = {}
    for pair in result["pairs"]:
        sheets.setdefault((pair["class"], pair["picture"]), []).append(entry_label(pair))
    rows = [(name, ", ".join(labels), picture) for (name, picture), labels in sheets.items()]
    console.table(("Class", "Attributes", "Picture"), rows)
