from pathlib import Path
from typing import Annotated

from typer import Option

import flint_cli
from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.cli.training import settings_from, show_run, training


def posthoc(
    model: options.ModelSpec = None,
    weights: options.Weights = None,
    data: options.Data = None,
    classes: Annotated[
        str | None, Option("--classes", help="Class names in output order: A,B, or a text or JSON file.")
    ] = None,
    layers: options.Layers = None,
    recipe: Annotated[str, Option("--recipe", help="A recipe, laid over the bundled `posthoc`.")] = "posthoc",
    assignments: options.Set = None,
    skip_bad: options.SkipBad = False,
    out: options.NewRun = None,
    resume: options.Resume = False,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Train an interpreter for a classifier that you already have. The classifier does not change.

    Example: `flint posthoc --model torchvision:resnet50 --weights finetuned.pt --data photos/`
    """
    with session(quiet, as_json) as console:
        from flint_cli.config.class_files import class_list

        with training(device, out, resume) as device:
            run = flint_cli.fit(
                model,
                data,
                weights=weights,
                classes=class_list(classes),
                layers=layers,
                recipe=recipe,
                settings=settings_from(assignments),
                out=out,
                resume=resume,
                device=device,
                trust_code=trust_code,
                skip_bad=skip_bad,
                label=Path(recipe).stem,
            )
        show_run(console, run)
