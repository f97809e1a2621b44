from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.cli.training import is_trusted, recipe_from_flags
from flint_cli.support.progress import log


def layers(
    model: options.ModelSpec = None,
    weights: options.Weights = None,
    data: options.Data = None,
    assignments: options.Set = None,
    trust_code: options.Trust = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """List the layers of a model that can be tapped, and which would be chosen.

    Example: `flint layers --model mynet.py:build --set data.size=224`
    """
    with session(quiet, as_json) as console:
        recipe = recipe_from_flags([], assignments, {"model.name": model, "model.weights": weights, "data.path": data})
        from flint_cli.engine.layers import list_layers

        result = list_layers(recipe, is_trusted(trust_code, model, recipe))
        if as_json:
            console.json(result)
            return
        rows = [
            (row["name"], str(row["channels"]), "{}x{}".format(*row["grid"]), row["layout"], "yes" * row["chosen"])
            for row in result["layers"]
        ]
        console.table(("Layer", "Channels", "Grid", "Layout", "Chosen"), rows)
        if result["repeated"]:
            log.info(f"{len(result['repeated'])} layers run more than once per image and cannot be tapped.")
        log.info("Choose others with --layers A,B.")
