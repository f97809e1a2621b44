"""The normalisation that a model's first batch norm remembers. This needs no labels, and no mistakes."""

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.support.files import Json

# How far the layer's input lies from its running statistics, in natural logarithms of the spread, or in spreads.
NEAR = 0.5
FAR = 0.9
FORGOTTEN = 1e-4


class _Reached(Exception):
    """Ends the forward pass at the batch norm, and carries its input."""


def remembered_normalisation(predictor: Predictor, pixels: Tensor, usual: list[Json]) -> Json | None:
    """One of the `usual` changes, or none, to judge by `pixels` (N, C, H, W). None if it cannot tell."""
    layer = next((layer for layer in predictor.net.modules() if isinstance(layer, nn.BatchNorm2d)), None)
    if layer is None or not _has_settled(layer):
        return None
    own = _distance(predictor, layer, predictor.normalise(pixels))
    if own < FAR:
        return {} if own < NEAR else None
    for settings in usual:
        mean, std = (pixels.new_tensor(values).view(-1, 1, 1) for values in settings.values())
        if _distance(predictor, layer, (pixels - mean) / std) < NEAR:
            return settings
    return None


def _has_settled(layer: nn.BatchNorm2d) -> bool:
    """Whether it has forgotten the statistics that it began with. Old checkpoints did not count their steps."""
    if layer.running_var is None or layer.num_batches_tracked is None or bool((layer.running_var == 1).all()):
        return False
    steps = int(layer.num_batches_tracked)
    return not steps or not layer.momentum or (1 - layer.momentum) ** steps < FORGOTTEN


@torch.no_grad()
def _distance(predictor: Predictor, layer: nn.BatchNorm2d, inputs: Tensor) -> float:
    """The median, over the layer's channels, for the network's `inputs` (N, C, H, W)."""

    def stop(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        raise _Reached(arguments[0])

    try:
        with layer.register_forward_pre_hook(stop):
            predictor.net(inputs.contiguous(memory_format=predictor.memory_format))
    except _Reached as reached:
        assert layer.running_mean is not None and layer.running_var is not None
        spread, mean = torch.std_mean(reached.args[0], (0, 2, 3))
        usual = layer.running_var.sqrt()
        distances = torch.hypot((spread / usual).log(), (mean - layer.running_mean) / usual)
        return float(distances.nanmedian())
    return float("inf")
