"""The commands that draw a run's attributes, and explain single images by them."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer

import flint_cli
from flint_cli.cli import flags
from flint_cli.cli.flags import REPEAT, argument, flag, switch
from flint_cli.cli.session import BAD_INPUT, FAILED, NOT_MET, Session, command
from flint_cli.output.commands import run_flags
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

SHEETS = (
    flag("--class", list[str], f"Show only this class. {REPEAT}", name="classes", metavar="NAME"),
    flag("--attribute", list[int], f"Show only attribute number N. {REPEAT}", name="attributes", metavar="N"),
    flag("--top", int, "Show this many images for each class and attribute.", 3, min=1, max=100),
)


@command(
    flag("--threshold", float, "List attributes above this relevance. The default is the recipe's, usually 0.2."),
    switch("--per-sample", "Also write the relevances for each image."),
    *flags.PICTURES,
    *flags.ANALYSIS,
)
def relevance(session: Session, **keywords: Any) -> None:
    """Show which attributes (learned visual patterns) each class relies on.

    Example: `flint relevance --threshold 0.3 --per-sample`

    It writes a CSV file and a heat map.
    """
    run = session.open_run()
    result = flint_cli.relevance(run, **keywords)
    saved = session.deliver(result, "relevance")
    if never := saved["never_predicted"]:
        log.warning(f"These classes are never predicted, so they have no relevance: {listing(never)}.")
    found: dict[str, list[str]] = {}
    for pair in saved["pairs"]:
        found.setdefault(pair["class"], []).append(f"{run.label(pair['attribute'])} ({pair['relevance']:.2f})")
    session.table(("Class", "Attributes (relevance)"), [(name, ", ".join(row)) for name, row in found.items()])
    session.line(f"Wrote {' and '.join(saved[key] for key in ('picture', 'csv', 'samples') if key in saved)}")
    session.suggest("flint", "mas", *run_flags(run))


@command(*SHEETS, *flags.PICTURES, *flags.ANALYSIS)
def mas(session: Session, **keywords: Any) -> None:
    """Show the images that activate each attribute (a learned visual pattern) most.

    Example: `flint mas --class cat --top 6`

    MAS stands for maximum activating samples.
    """
    _show_sheets(session, flint_cli.mas(session.open_run(), **keywords), "mas", "ampi")


@command(
    *SHEETS,
    flag("--objective", ("readable", "detail", "paper"), "Draw in this style instead of the recipe's."),
    flag("--steps", int, "Optimise each picture for this many steps.", min=1),
    *flags.PICTURES,
    *flags.ANALYSIS,
)
def ampi(session: Session, **keywords: Any) -> None:
    """Redraw images to bring out what each attribute (a learned visual pattern) responds to.

    Example: `flint ampi --class cat --attribute 5`

    It starts from the images that `flint mas` shows. AM+PI stands for activation maximisation with partial
    initialisation.
    """
    _show_sheets(session, flint_cli.ampi(session.open_run(), **keywords), "ampi", "explain", "IMAGE")


def _show_sheets(session: Session, result: Any, folder: str, *next_words: str) -> None:
    sheets: dict[tuple[str, str], list[str]] = {}
    for pair in session.deliver(result, folder)["pairs"]:
        sheets.setdefault((pair["class"], pair["picture"] or ""), []).append(result.run.label(pair["attribute"]))
    rows = [(name, ", ".join(labels), picture) for (name, picture), labels in sheets.items()]
    session.table(("Class", "Attributes", "Picture"), rows)
    session.suggest("flint", *next_words, *run_flags(result.run))


@command(*flags.PICTURES, flags.RUN, *flags.SAVING)
def tree(session: Session, **keywords: Any) -> None:
    """Draw a decision tree that imitates the classifier's answers.

    Example: `flint tree --run runs/new`

    Each branch tests one attribute, which is a visual pattern that the interpreter has learned.
    """
    result = flint_cli.tree(session.open_run(), **keywords)
    picture = session.deliver(result, "")["picture"]
    session.line(f"Wrote {picture}. The tree agrees with the classifier on {result.tree_fidelity:.1%} of test images.")


@command(
    argument("images", list[str], "Image files or folders, or - to read paths from standard input.", metavar="IMAGE"),
    flag("--top", int, "Show this many attributes for each image.", 3, min=1),
    switch("--all", "Show every attribute.", name="everything"),
    switch("--no-pictures", "Draw no pictures, which is much faster."),
    flag("--trace/--no-trace", bool, "Take out each attribute, and find similar training images. On with pictures."),
    switch("--maps", "Save each image's attribute maps as a .npy file."),
    switch("--invert", "Swap dark and light in each image first."),
    flag("--against", str, "Say why the answer was not this class.", metavar="CLASS"),
    flag("--class", str, "Explain this class of a model with several answers.", name="of_class", metavar="CLASS"),
    flag("--object", int, "Explain the box or mask with this number.", min=1, metavar="N"),
    switch("--require-agreement", "Exit with status 3 if the interpreter and classifier disagree."),
    *flags.PICTURES,
    *flags.OPENING,
    *flags.SAVING,
)
def explain(session: Session, images: list[str], everything: bool, require_agreement: bool, **keywords: Any) -> None:
    """Show which visual patterns led to the classifier's answer for each image.

    Example: `flint explain photo.jpg --run runs/new`
    """
    session.is_gated = require_agreement
    run = session.open_run()
    from flint_cli.features.explain import ExplainOptions, Explanation, explain_each, explanation_lines
    from flint_cli.output.pictures.style import PictureStyle

    if everything:
        keywords["top"] = None
    style = PictureStyle(keywords.pop("format"), keywords.pop("size"))
    options = ExplainOptions(pictures=not keywords.pop("no_pictures"), style=style, **keywords)
    counts: Counter[str] = Counter()
    for result in explain_each(run, _groups(images), options, session.out, session.force):
        if isinstance(result, Explanation):
            counts["agree" if result.agree else "disagree"] += 1
            for warning in result.warnings:
                log.warning(f"{result.image}: {warning}")
            if not session.as_json:
                files = [f"  {key}: {result[key]}" for key in ("picture", "maps") if result.get(key)]
                session.line(*explanation_lines(result), *files)
        else:
            counts["error"] += 1
            log.error(result.error)
        session.json(result, with_ledger=False)
        if session.reader_left and not require_agreement:
            return
    total = counts.total()
    if not total:
        raise InputError("No paths came on standard input. Pipe in one image path per line.")
    if require_agreement and counts["disagree"]:
        log.error(f"Not met: the interpreter disagrees with the classifier on {counts['disagree']} of {total} images.")
        raise typer.Exit(NOT_MET)
    if counts["error"]:
        raise typer.Exit(BAD_INPUT if total == 1 else FAILED)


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
