"""Whether the weights that a run was made from are still the ones in their file."""

from pathlib import Path

import torch
from torch import nn

from flint_cli.classifiers.checkpoints import State, own_keys, read_weights
from flint_cli.classifiers.linear_head import backbone_of, read_head
from flint_cli.config.paths import kind_of
from flint_cli.config.recipe_files import with_settings
from flint_cli.features.fit.classifier import load_classifier
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import hushed
from flint_cli.support.randomness import keeping_random_state


def check_weights_current(run: Run) -> None:
    """A run judges its own copy of the weights. After a retraining, its verdict would pass for the new ones'."""
    if run.manifest.mode == "posthoc" and (origin := _changed_file(run)):
        raise InputError(
            f"The weights of {origin} have changed since {run.path} was made. "
            "To judge the new ones, make a new run with --model and --data. "
            "To judge the run's own copy, add --stored-weights."
        )


def _changed_file(run: Run) -> str | None:
    settings = run.recipe.model
    if settings.head and Path(settings.head).exists() and (own := run.model.predictor.head):
        head, _ = read_head(Path(settings.head))
        if not all(_are_equal(head[key], value) for key, value in own.state_dict().items()):
            return settings.head
    return settings.weights or settings.name if _is_at_hand(run) and not _are_unchanged(run) else None


def _is_at_hand(run: Run) -> bool:
    """Weights that have moved are no newer ones."""
    settings = run.recipe.model
    if settings.weights:
        return Path(settings.weights).exists()
    name = settings.name or ""
    if kind_of(name) == "file":
        return isinstance(run.source, str | None)
    return kind_of(name) == "folder" and Path(name).exists()


def _are_unchanged(run: Run) -> bool:
    net = backbone_of(run.model.predictor.net)
    own = net.state_dict()
    try:
        with hushed():
            state = _in_file(run, net) or _as_loaded(run)
    except InputError:
        return False  # They could be read when the run was made.
    shared = [key for key in state if key in own and not nn.parameter.is_lazy(state[key])]
    return bool(shared or not own) and all(_are_equal(state[key], own[key]) for key in shared)


def _in_file(run: Run, net: nn.Module) -> State | None:
    """The weights file's tensors, if it has all of `net`'s parameters. That spares building the model again."""
    settings = run.recipe.model
    if not settings.weights:
        return None
    state = own_keys(read_weights(Path(settings.weights), settings.weight_set, run.model_name.startswith("timm:")), net)
    return state if all(name in state for name, _ in net.named_parameters()) else None


@keeping_random_state()
def _as_loaded(run: Run) -> State:
    recipe = with_settings(run.recipe, {"model.name": run.model_name}) if run.source else run.recipe
    recipe = with_settings(recipe, {"model.head": None})
    module = run.source if isinstance(run.source, nn.Module) else None
    torch.manual_seed(recipe.seed)
    net = load_classifier(recipe, run.trusted or run.source is not None, module).net
    return backbone_of(net).state_dict() if net else {}


def _are_equal(theirs: torch.Tensor, own: torch.Tensor) -> bool:
    return theirs.shape == own.shape and torch.allclose(theirs.to(own), own, rtol=0, atol=0, equal_nan=True)
