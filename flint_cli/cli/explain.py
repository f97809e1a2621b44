import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer import Argument, Option

from flint_cli.cli import options
from flint_cli.cli.console import Console
from flint_cli.cli.session import BAD_INPUT, FAILED, NOT_MET, open_run, session
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log


def explain(
    images: Annotated[list[str], Argument(metavar="IMAGE", help="Files, folders, or - for paths on stdin.")],
    top: Annotated[int, Option("--top", min=1, help="Attributes to show per image.")] = 3,
    everything: Annotated[bool, Option("--all", help="Show every attribute.")] = False,
    no_pictures: Annotated[bool, Option("--no-pictures", help="Draw nothing; much faster.")] = False,
    maps: Annotated[bool, Option("--maps", help="Save each image's attribute maps as a .npy file.")] = False,
    invert: Annotated[bool, Option("--invert", help="Swap dark and light first.")] = False,
    require_agreement: Annotated[
        bool, Option("--require-agreement", help="Status 3 if the interpreter and the classifier ever differ.")
    ] = False,
    run: options.RunDir = None,
    out: options.Out = None,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Explain the classifier's prediction for each image.

    Example: `find photos -name '*.jpg' | flint explain - --json --no-pictures`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run, device, model, trust_code, gated=require_agreement)
        from flint_cli.workflows.explain import ExplainOptions, explain_images

        chosen = ExplainOptions(
            out or opened.path / "explain", None if everything else top, not no_pictures, maps, invert
        )
        count = errors = disagreements = 0
        for record in (record for group in _groups(images) for record in explain_images(opened, group, chosen)):
            count += 1
            errors += "error" in record
            disagreements += record.get("agree") is False
            _show(console, record)
            if console.reader_left and not require_agreement:
                return
        if not count:
            raise InputError("No paths came on standard input. Pipe in one image path per line.")
        if require_agreement and disagreements:
            log.error(f"Not met: the interpreter disagrees with the classifier on {disagreements} of {count} images.")
            raise typer.Exit(NOT_MET)
        if errors:
            raise typer.Exit(BAD_INPUT if count == 1 else FAILED)


def _groups(images: list[str]) -> Iterator[list[str]]:
    """The inputs in order, grouped by what has arrived, so that a slow pipe gets its answers at once."""
    if "-" not in images:
        yield images
        return
    position = images.index("-")
    yield images[:position]
    rest = b""
    while chunk := sys.stdin.buffer.read1(1 << 16):  # type: ignore[union-attr]
        *lines, rest = (rest + chunk).split(b"\n")
        yield _paths(lines)
    yield _paths([rest]) + [image for image in images[position:] if image != "-"]


def _paths(lines: list[bytes]) -> list[str]:
    return [os.fsdecode(line).removeprefix("\ufeff").rstrip("\r") for line in lines if line.strip()]


def _show(console: Console, record: dict[str, Any]) -> None:
    from flint_cli.output.pictures.explanation import disagreement
    from flint_cli.output.summary import entry_label, tree_path

    if "error" in record:
        log.error(record["error"])
    for warning in record.get("warnings", []):
        log.warning(f"{record['image']}: {warning}")
    if console.as_json:
        console.json(record)
    if console.as_json or "error" in record:
        return
    if not record["agree"]:
        console.line(f"{record['image']}: {disagreement(record)}")
    verdict = "agrees" if record["agree"] else f"says {record['interpreter_predicted']}"
    console.line(f"{record['image']}: {record['predicted']} ({record['probability']:.0%}); the interpreter {verdict}")
    for entry in record["attributes"]:
        where = (
            " (dead)" if entry["dead"] else ", strongest at x={} y={}".format(*entry["peak"]) if entry["peak"] else ""
        )
        console.line(f"  relevance {entry['relevance']:z5.2f}  attribute {entry_label(entry)}{where}")
    console.line(f"  tree: {tree_path(record['tree'])}")
    for key in ("picture", "maps"):
        if record.get(key):
            console.line(f"  {key}: {record[key]}")
