"""Whether the weights that a run was made from are still the ones in their file."""

from contextlib import suppress
from pathlib import Path

import torch

from flint_cli.classifiers.checkpoints import State, own_keys, read_weights
from flint_cli.config.model_names import kind_of
from flint_cli.config.recipe_files import with_settings
from flint_cli.features.fit.classifier import load_classifier
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import hushed


def check_weights_current(run: Run) -> None:
    """A run judges its own copy of the weights. After a retraining, its verdict would pass for the new ones'."""
    if run.manifest.mode != "posthoc":
        return
    own = run.model.predictor.net.state_dict()
    state: State = {}
    # Weights that have moved, or cannot be read, are no newer ones.
    with suppress(InputError), hushed():
        state = _weights_now(run)
    shared = [key for key in state if key in own and not torch.nn.parameter.is_lazy(state[key])]
    if any(not _are_equal(state[key], own[key]) for key in shared):
        origin = run.recipe.model.weights or run.recipe.model.name
        raise InputError(
            f"The weights of {origin} have changed since {run.path} was made. "
            "To judge the new ones, give --model and --data in place of --run. "
            "To judge the run's own copy, add --stored-weights."
        )


def _weights_now(run: Run) -> State:
    settings = run.recipe.model
    if settings.weights:
        state = read_weights(Path(settings.weights), settings.weight_set, run.model_name.startswith("timm:"))
        return own_keys(state, run.model.predictor.net)
    kind = kind_of(settings.name or "")
    if kind not in ("file", "folder") or not isinstance(run.source, str | None):
        return {}
    recipe = with_settings(run.recipe, {"model.name": run.model_name}) if kind == "file" else run.recipe
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        net = load_classifier(recipe, run.trusted or run.source is not None).net
    return net.state_dict() if net else {}


def _are_equal(theirs: torch.Tensor, own: torch.Tensor) -> bool:
    return theirs.shape == own.shape and torch.allclose(theirs.to(own), own, rtol=0, atol=0, equal_nan=True)
