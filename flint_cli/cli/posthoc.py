from pathlib import Path
from typing import Annotated

from typer import Option

from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.cli.training import is_trusted, recipe_from_flags, run_training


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
        from flint_cli.config.recipe_files import POSTHOC

        flags = {
            "model.name": model,
            "model.weights": weights,
            "interpreter.layers": layers,
            "data.path": data,
            "data.classes": class_list(classes),
            "data.skip_bad": skip_bad,
        }
        settings = recipe_from_flags([POSTHOC, recipe], assignments, flags)
        from flint_cli.features.fit import Job

        trusted = is_trusted(trust_code, model, settings)
        job = Job(settings, posthoc=True, trusted=trusted, fixed_classes=classes is not None)
        run_training(console, job, Path(recipe).stem, out, device, resume)
