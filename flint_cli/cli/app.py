"""The `flint` command."""

from typing import Annotated

import typer

import flint_cli
from flint_cli.cli import (
    ampi,
    audit,
    check,
    compare,
    evaluate,
    explain,
    layers,
    mas,
    name,
    posthoc,
    recipes,
    relevance,
    repair,
    report,
    review,
    slices,
    survey,
    train,
    tree,
)
from flint_cli.cli.console import forgive_closed_pipes

GROUPS = {
    "Start here": (check.check,),
    "Train": (train.train, posthoc.posthoc, recipes.recipes, layers.layers),
    "Look": (explain.explain, report.report, relevance.relevance, mas.mas, ampi.ampi, tree.tree),
    "Check": (evaluate.evaluate, audit.audit, review.review, slices.slices, name.name),
    "Repair": (repair.repair, compare.compare),
}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in GROUPS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)

survey_app = typer.Typer(no_args_is_help=True, help="Test the names on readers.\n\nExample: `flint survey make`")
survey_app.command()(survey.make)
survey_app.command()(survey.score)
app.add_typer(survey_app, name="survey", rich_help_panel="Check")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"flint {flint_cli.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Show which visual concepts an image classifier relies on, with no concept labels.

    Example: `flint check --model torchvision:resnet50 --weights finetuned.pt --data photos/`
    """


def main() -> None:
    forgive_closed_pipes()
    app(prog_name="flint")
