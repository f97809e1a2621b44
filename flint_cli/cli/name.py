from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flint_cli.cli import options
from flint_cli.cli.carry import carry_names
from flint_cli.cli.session import open_run, session
from flint_cli.support.errors import InputError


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
        if source:
            carry_names(console, opened, source, least, data, split, skip_bad)
            return
        from flint_cli.engine.names import list_names, set_name
        from flint_cli.output.names import NamesOutput

        if attribute is not None and text is not None:
            set_name(opened, attribute, text)
        result = NamesOutput.of(list_names(opened))
        if as_json:
            console.json(result.to_dict())
        else:
            console.table(("Attribute", "Name"), [(f"#{number}", words) for number, words in result.names.items()])
