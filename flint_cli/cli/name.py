from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flint_cli.cli import options
from flint_cli.cli.console import Console
from flint_cli.cli.session import open_run, session
from flint_cli.support.errors import InputError, listing


def name(
    attribute: Annotated[int | None, Argument(metavar="[N]", help="The attribute's number.")] = None,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="Its name; '' removes the name.")] = None,
    source: Annotated[Path | None, Option("--from", help="Carry the names of this earlier run over.")] = None,
    least: Annotated[float, Option("--min-similarity", min=0, max=1, help="The least that counts as a match.")] = 0.5,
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
    """Name an attribute, carry names over from an earlier run, or list the names.

    Example: `flint name 7 watermark; flint name --from runs/old --run runs/new`
    """
    with session(quiet, as_json) as console:
        if (attribute is None) != (text is None) or (source and text is not None):
            raise InputError("Give a number and a name, as in `flint name 7 watermark`, or else --from RUN.")
        opened = open_run(run, device, model, trust_code)
        from flint_cli.run.images import DataChoice
        from flint_cli.run.run import Run
        from flint_cli.workflows.naming import carry_names, set_name

        if source:
            if source.resolve() == opened.path.resolve():
                raise InputError(f"--from {source} is the run being named. Give the new one with --run.")
            old = Run(source, opened.device, model, trust_code)
            _show_matches(console, carry_names(old, opened, DataChoice(data, split, skip_bad), least))
            return
        if attribute is not None and text is not None:
            set_name(opened, attribute, text)
        names = sorted(opened.names.by_attribute.items())
        if as_json:
            entries = [{"attribute": number, "name": words} for number, words in names]
            console.json({"run": str(opened.path), "names": entries, "gone": opened.names.gone})
        else:
            console.table(("Attribute", "Name"), [(f"#{number}", words) for number, words in names])


def _show_matches(console: Console, result: dict[str, Any]) -> None:
    if console.as_json:
        console.json(result)
        return
    rows = [
        (row["name"], f"#{row['old_attribute']}", now.format(row["attribute"]), f"{row['similarity']:.2f}")
        for key, now in (("matched", "#{}"), ("gone", "gone"))
        for row in result[key]
    ]
    console.table(("Name", "Was", "Now", "Similarity"), rows)
    console.line(f"New, like nothing in the old run: {listing((f'#{j}' for j in result['new']), 40) or 'none'}")
