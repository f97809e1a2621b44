from typing import Annotated

from typer import Argument, Option

from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.support.files import read_text


def recipes(
    name: Annotated[str | None, Argument(help="Check and print this bundled recipe or file.")] = None,
    full: Annotated[bool, Option("--full", help="Print every setting, defaults included.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the bundled recipes, or check and print one.

    Example: `flint recipes cifar10 > mine.yaml`

    A recipe is a YAML file of training settings.
    """
    with session(as_json=as_json) as console:
        # This command does without the API, which would make it wait for torch.
        from flint_cli.config.recipe_files import bundled_recipes, find_recipe, load_recipe
        from flint_cli.support.yaml_text import dump_yaml

        if name is None:
            found = {key: load_recipe([str(path)]).description for key, path in bundled_recipes().items()}
            if as_json:
                console.json({"recipes": [{"name": key, "description": text} for key, text in found.items()]})
            else:
                console.table(("Recipe", "What it is"), found.items())
            return
        settings = load_recipe([name]).model_dump(mode="json")
        if as_json:
            console.json(settings)
        else:
            console.raw(dump_yaml(settings) if full else read_text(find_recipe(name)))
