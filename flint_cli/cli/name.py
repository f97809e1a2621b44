import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flint_cli.cli import options
from flint_cli.cli.carry import carry_names
from flint_cli.cli.console import Console
from flint_cli.cli.session import open_run, run_flags, session
from flint_cli.cli.suggest import search_attributes, suggest_names
from flint_cli.config.naming import DEFAULT_NAMER, NameRequest

if TYPE_CHECKING:
    from flint_cli.features.naming import NameList

Namer = Annotated[str | None, Option("--namer", help=f"A SigLIP or CLIP hub id or folder. Default: {DEFAULT_NAMER}.")]
Vocabulary = Annotated[Path | None, Option("--vocabulary", help="More phrases to choose from, one to a line.")]


def name(
    attribute: Annotated[int | None, Argument(metavar="[N]", help="The attribute's number.")] = None,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="Its name; '' removes the name.")] = None,
    auto: Annotated[bool, Option("--auto", help="Suggest a name for each attribute.")] = False,
    accept: Annotated[bool, Option("--accept", help="Adopt the suggestions, or N's, as names.")] = False,
    search: Annotated[str | None, Option("--search", help="Rank the attributes by this phrase.")] = None,
    namer: Namer = None,
    vocabulary: Vocabulary = None,
    edits: Annotated[Path | None, Option("--import", help="Apply the edits that the report page saved.")] = None,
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
    """Name attributes: automatically, by hand or from an earlier run. With no arguments, list the names.

    Example: `flint name --auto; flint name 7 watermark; flint name --from runs/old --run runs/new`
    """
    with session(quiet, as_json) as console:
        request = NameRequest(attribute, text, auto, accept, search, namer, vocabulary, edits, source)
        opened = open_run(run, device, model, trust_code)
        if source:
            carry_names(console, opened, source, least, data, split, skip_bad)
        elif request.needs_namer:
            from flint_cli.features.naming import NamerOptions
            from flint_cli.run.images import DataChoice, open_images

            images = open_images(opened, DataChoice(data, split, skip_bad), "train")
            if search is None:
                suggest_names(console, opened, images, NamerOptions(request.model, vocabulary), accept)
            else:
                search_attributes(console, opened, images, search, NamerOptions(request.model, vocabulary))
        else:
            from flint_cli.features.naming import edit_names

            _show(console, edit_names(opened, request))


def _show(console: Console, result: "NameList") -> None:
    from flint_cli.features.naming import NamesOutput

    run = result.run
    repair = ["flint", "repair", *run_flags(run)]
    repair += [word for attribute in result.unwanted or [] for word in ("--attribute", attribute)]
    repair += ["--out", f"{run.path.resolve()}-repaired"]
    command = shlex.join(map(str, repair))
    if console.as_json:
        console.json(NamesOutput.of(result).to_dict() | ({"repair": command} if result.unwanted else {}))
        return
    shown = sorted({*result.names, *run.suggestions})
    console.table(("Attribute", "Name"), [(f"#{number}", run.label(number).partition(" ")[2]) for number in shown])
    if result.accepted is not None:
        console.line(f"Adopted as names: {len(result.accepted)}. Names that were there are kept.")
    if result.unwanted:
        console.line("To make the model do without the attributes marked as unwanted:")
        console.line(f"  {command}")
