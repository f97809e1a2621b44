from typing import Annotated

from typer import Option

import flint_cli
from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.cli.training import settings_from, show_run, training


def train(
    recipe: Annotated[str, Option("--recipe", help="Use this recipe file, or a name that `flint recipes` lists.")],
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
    force: options.Force = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Train a new classifier together with its interpreter.

    Example: `flint train --recipe folder.yaml --data photos/ --set train.epochs=10`

    The interpreter is a small network that explains the classifier's answers by attributes, which are visual
    patterns that it learns. Both are saved in a folder called a run, which the other commands read.
    """
    with session(quiet, as_json) as console:
        with training(device, out, resume) as device:
            run = flint_cli.train(
                recipe,
                data,
                model=model,
                weights=weights,
                layers=layers,
                settings=settings_from(assignments),
                out=out,
                resume=resume,
                device=device,
                trust_code=trust_code,
                skip_bad=skip_bad,
                force=force,
            )
        show_run(console, run)
