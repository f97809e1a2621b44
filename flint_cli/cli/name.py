from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import flint_cli
from flint_cli.cli import options
from flint_cli.cli.console import Console
from flint_cli.cli.session import open_run, run_flags, session
from flint_cli.config.naming import DEFAULT_NAMER, NameRequest
from flint_cli.support.errors import listing
from flint_cli.support.shell import command_line
from flint_cli.support.text import attribute_label

if TYPE_CHECKING:
    from flint_cli.features.naming import CarriedOutput, NamesOutput, SearchOutput, SuggestedOutput

SCORE = "The score is how well the phrase predicts where the attribute fires: 0.5 is chance, and 1 is perfect."
SHOWN = 15

Namer = Annotated[
    str | None, Option("--namer", help=f"Suggest names with this SigLIP or CLIP hub id or folder, not {DEFAULT_NAMER}.")
]
Vocabulary = Annotated[
    Path | None, Option("--vocabulary", help="Also choose names from this file, which has a phrase on each line.")
]


def name(
    attribute: Annotated[int | None, Argument(metavar="[N]", help="Name the attribute with this number.")] = None,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="Give it this name, or '' to remove its name.")] = None,
    auto: Annotated[bool, Option("--auto", help="Suggest a name for each attribute.")] = False,
    accept: Annotated[bool, Option("--accept", help="Adopt all suggested names, or only that of attribute N.")] = False,
    search: Annotated[
        str | None, Option("--search", help="Rank the attributes by how well they match this phrase.")
    ] = None,
    namer: Namer = None,
    vocabulary: Vocabulary = None,
    edits: Annotated[Path | None, Option("--import", help="Apply the edits that the report page saved.")] = None,
    source: Annotated[
        Path | None, Option("--from", help="Copy names from the matching attributes of this earlier run.")
    ] = None,
    least: Annotated[
        float,
        Option("--min-similarity", min=0, max=1, help="With --from, match attributes that are at least this similar."),
    ] = 0.5,
    run: options.RunDir = None,
    data: options.Data = None,
    split: options.Split = None,
    skip_bad: options.SkipBad = False,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    download: options.Download = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Give names to attributes (learned visual patterns), or list their names.

    Example: `flint name 7 watermark`

    Type a name yourself, get suggestions with `--auto`, or copy an earlier run's names with `--from`.
    """
    with session(quiet, as_json, download) as console:
        # Making the request refuses flags that clash. Only the command has --from among them.
        NameRequest(attribute, text, auto, accept, search, namer, vocabulary, edits, source)
        opened = open_run(run, device, model, trust_code)
        if source:
            old = flint_cli.open_run(source, model=model, device=device, trust_code=trust_code)
            carried = flint_cli.carry_names(opened, old, data, split=split, min_similarity=least, skip_bad=skip_bad)
            _show_carried(console, carried)
            return
        from flint_cli.features.naming import SearchOutput, SuggestedOutput

        earlier = dict(opened.names.by_attribute)
        result = flint_cli.name(
            opened,
            attribute,
            text,
            auto=auto,
            accept=accept,
            search=search,
            namer=namer,
            vocabulary=vocabulary,
            import_file=edits,
            data=data,
            split=split,
            skip_bad=skip_bad,
        )
        if isinstance(result, SuggestedOutput):
            _show_suggested(console, result, earlier, accept)
        elif isinstance(result, SearchOutput):
            _show_search(console, result)
        else:
            _show_names(console, result)


def _show_names(console: Console, result: "NamesOutput") -> None:
    run = result.run
    repair = ["flint", "repair", *run_flags(run)]
    repair += [word for attribute in result.unwanted or [] for word in ("--attribute", attribute)]
    repair += ["--out", f"{run.path.resolve()}-repaired"]
    command = command_line(repair)
    if console.as_json:
        console.json(result.to_dict() | ({"repair": command} if result.unwanted else {}))
        return
    shown = sorted({*result.names, *run.suggestions})
    console.table(("Attribute", "Name"), [(f"#{number}", run.label(number).partition(" ")[2]) for number in shown])
    if result.accepted is not None:
        console.line(f"Adopted as names: {len(result.accepted)}. Names that were there are kept.")
    if result.unwanted:
        console.line("To make the model do without the attributes marked as unwanted:")
        console.line(f"  {command}")


def _show_suggested(console: Console, result: "SuggestedOutput", earlier: dict[int, str], accept: bool) -> None:
    """`earlier` holds the names from before any suggestion was accepted."""
    accepted = sorted(result.run.names.by_attribute.keys() - earlier.keys())
    if console.as_json:
        console.json(result.to_dict() | ({"accepted": accepted} if accept else {}))
        return
    rows = []
    for entry in result.suggestions:
        remark = ", ".join(entry.alternatives) if entry.name else f"({entry.reason})"
        label = attribute_label(entry.attribute, earlier.get(entry.attribute))
        rows.append((label, entry.name or "unclear", _score(entry.score), remark))
    console.table(("Attribute", "Suggested", "Score", "Or else"), rows)
    console.line(SCORE)
    if accept:
        console.line(f"Adopted as names: {len(accepted)}.")
    elif any(entry.name for entry in result.suggestions):
        console.suggest("flint", "name", "--accept", *run_flags(result.run))


def _show_search(console: Console, result: "SearchOutput") -> None:
    from flint_cli.features.naming import LEAST_SCORE

    if console.as_json:
        console.json(result.to_dict())
        return
    run = result.run
    best = list(result.scores.items())[:SHOWN]
    console.table(("Attribute", "Score"), [(run.label(attribute), _score(score)) for attribute, score in best])
    console.line(SCORE)
    attribute, score = best[0]
    if score is None or score < LEAST_SCORE:
        console.line(f"No attribute matches '{result.phrase}' well.")
    else:
        console.suggest("flint", "mas", "--attribute", attribute, *run_flags(run))


def _show_carried(console: Console, result: "CarriedOutput") -> None:
    if console.as_json:
        console.json(result.to_dict())
        return
    rows = []
    for match in result.matched + result.gone:
        now = "gone" if match.attribute is None else f"#{match.attribute}"
        rows.append((match.name, f"#{match.old_attribute}", now, f"{match.similarity:.2f}"))
    console.table(("Name", "Was", "Now", "Similarity"), rows)
    console.line(f"New, like nothing in the old run: {listing((f'#{j}' for j in result.new), 40) or 'none'}")


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"
