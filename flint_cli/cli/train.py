from pathlib import Path
from typing import Annotated

from typer import Option

from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.cli.training import is_trusted, recipe_from_flags, run_training


def train(
    recipe: Annotated[str, Option("--recipe", help="A recipe file, or a name from `flint recipes`.")],
    data: options.Data = None,
    model: options.ModelSpec = None,
    weights: options.Weights = None,
    layers: options.Layers = None,
    assignments: options.Set = None,
    skip_bad: options.SkipBad = False,
    out: options.NewRun = None,
    resume: options.Resume = False,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Train a classifier and its interpreter together.

    Example: `flint train --recipe folder.yaml --data photos/ --set train.epochs=10`
    """
    with session(quiet, as_json) as console:
        flags = {"data.path": data, "data.skip_bad": skip_bad, "interpreter.layers": layers}
        settings = recipe_from_flags([recipe], assignments, flags | {"model.name": model, "model.weights": weights})
        from flint_cli.features.fit import Job

        job = Job(settings, posthoc=False, trusted=is_trusted(trust_code, model, settings))
        run_training(console, job, Path(recipe).stem, out, device, resume)
