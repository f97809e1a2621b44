"""The `flint` command."""

import gc
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import flint_cli
from flint_cli.cli.analyses import audit, compare, data, drift, evaluate, labels, probe, slices
from flint_cli.cli.attributes import ampi, explain, mas, relevance, tree
from flint_cli.cli.check import check, report, review
from flint_cli.cli.console import forgive_closed_pipes
from flint_cli.cli.names import make, name, score
from flint_cli.cli.runs import layers, posthoc, recipes, repair, train

RELIANCE = "What does it rely on?"
GROUPS = {
    "Start here": (check, report),
    RELIANCE: (audit, probe, explain, relevance, mas, ampi, tree, name),
    "Why does it fail?": (slices, data, labels),
    "How do I fix it?": (review, repair),
    "How do I keep it fixed?": (evaluate, compare, drift),
    "How do I fit an interpreter myself?": (posthoc, train, layers, recipes),
}


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_switches(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_switches(super().get_params(ctx))


def _with_plain_switches(parameters: list[Any]) -> list[Any]:
    """Typer writes `<bool>` beside a switch, even beside its own `--help`, as if the switch took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in GROUPS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=panel)(command)

survey_help = "Ask people whether the names of attributes fit their pictures.\n\nExample: `flint survey make`"
survey_app = typer.Typer(cls=Group, no_args_is_help=True, help=survey_help)
survey_app.command(cls=Command)(make)
survey_app.command(cls=Command)(score)
app.add_typer(survey_app, name="survey", rich_help_panel=RELIANCE)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Show which visual concepts an image classifier relies on. You do not need to label any concepts.

    Example: `flint check --model torchvision:resnet50 --weights finetuned.pt --data photos/`
    """
    if version:
        print(f"flint {flint_cli.__version__}")
        raise typer.Exit


def main() -> None:
    # Imports make a million lasting objects, which Python's usual pace would search for garbage over and over.
    gc.set_threshold(100_000)
    forgive_closed_pipes()
    app(prog_name="flint")
