"""The quick repair: only the last dense layer is fitted again, to edited images that pass through the rest once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.repair import Tuning
from flint_cli.features.repair.tuning.lbfgs import minimise
from flint_cli.features.repair.tuning.swapper import Swapper
from flint_cli.support.errors import InputError
from flint_cli.support.progress import track

# Costs of moving away from the old weights, tried in turn on the held-out images.
PULLS = (10.0, 1.0, 0.1, 0.01)


@torch.no_grad()
def find_last_layer(predictor: Predictor, pixels: Tensor) -> nn.Linear | None:
    """The dense layer whose output is the model's scores, as found on `pixels` (N, channels, H, W)."""
    for layer in reversed([module for module in predictor.net.modules() if isinstance(module, nn.Linear)]):
        with _inputs_of(layer) as inputs:
            expected = predictor.logits(pixels).softmax(1)
        if len(inputs) != 1 or inputs[0].shape[:-1] != pixels.shape[:1]:
            continue
        if max(predictor.scores.outputs or [0]) >= layer.out_features:
            continue
        found = layer_logits(predictor, layer(inputs[0])).softmax(1)
        if found.shape == expected.shape and torch.allclose(found, expected, atol=1e-3):
            return layer
    return None


@torch.no_grad()
def refit_last_layer(swapper: Swapper, held_out: Swapper, settings: Tuning) -> None:
    """Change the classifier in place."""
    assert settings.steps
    predictor = swapper.cut.predictor
    layer = find_last_layer(predictor, swapper.cut.probe)
    if layer is None:
        raise InputError("--method last-layer: no single dense layer gives this model's scores. Use --method tune.")
    random = torch.Generator().manual_seed(settings.seed)
    drawn = swapper.draw(settings.steps * settings.batch_size, random)
    with _inputs_of(layer) as inputs:
        for indices in track(drawn.split(settings.batch_size), "Repairing", settings.steps):
            swapper.logits(indices, random)
    features = torch.cat(inputs)
    with _inputs_of(layer) as inputs:
        held_indices = torch.cat([indices for indices, _ in held_out.trials()])
    held_features = torch.cat(inputs)
    labels = swapper.labels[drawn].to(features.device)
    # With the features at one scale, one list of pulls suits every model. Only a bias can make up for centring.
    centre = features.mean(0) if layer.bias is not None else torch.zeros_like(features[0])
    scale = (features - centre).square().mean().sqrt().clamp_min(1e-12)
    before = layer(features)

    def outputs(old: Tensor, inputs: Tensor, move: Tensor, shift: Tensor) -> Tensor:
        added = ((inputs - centre) / scale) @ move.T
        return layer_logits(predictor, old + added + (0 if layer.bias is None else shift))

    def fitted(pull: float) -> list[Tensor]:
        def loss(move: Tensor, shift: Tensor) -> Tensor:
            return F.cross_entropy(outputs(before, features, move, shift), labels) + pull * move.square().sum()

        return minimise(loss, [torch.zeros_like(layer.weight), layer.weight.new_zeros(layer.out_features)])

    def held_out_loss(fit: list[Tensor]) -> float:
        return held_out.group_loss(held_indices, outputs(layer(held_features), held_features, *fit))

    move, shift = min(map(fitted, PULLS), key=held_out_loss)
    layer.weight.add_(move / scale)
    if layer.bias is not None:
        layer.bias.add_(shift - move @ centre / scale)


def layer_logits(predictor: Predictor, outputs: Tensor) -> Tensor:
    """Logits (N, C) from the last layer's `outputs` (N, width), which come before any softmax or sigmoid."""
    return replace(predictor.scores, key=None, form="logits").logits(outputs, len(outputs))


@contextmanager
def _inputs_of(layer: nn.Linear) -> Iterator[list[Tensor]]:
    found: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0].float())):
        yield found
