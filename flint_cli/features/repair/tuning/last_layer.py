"""The quick repair: only the last dense layer is fitted again, to edited images that pass through the rest once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.features.repair.tuning.images import BATCH, TuningImages
from flint_cli.features.repair.tuning.loss import minimise, repair_losses
from flint_cli.support.errors import InputError
from flint_cli.support.progress import track

# Costs of moving away from the old weights. Only with images to choose by are any but the first tried.
PULLS = (0.01, 1.0, 0.1, 0.001)
EDITS_EACH = 2


@torch.no_grad()
def find_last_layer(predictor: Predictor, pixels: Tensor) -> nn.Linear | None:
    """The dense layer whose output is the model's scores, as found on `pixels` (N, channels, H, W)."""
    for layer in reversed([module for module in predictor.net.modules() if isinstance(module, nn.Linear)]):
        with inputs_of(layer) as inputs:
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
def last_layers(images: TuningImages, seed: int) -> Iterator[None]:
    """Change the classifier in place to each fit in turn."""
    cut = images.cut
    layer = find_last_layer(cut.predictor, cut.probe)
    if layer is None:
        raise InputError("--method last-layer: no single dense layer gives this model's scores. Use --method tune.")
    random = torch.Generator().manual_seed(seed)
    drawn = torch.randperm(len(images.rows), generator=random).repeat(EDITS_EACH if images.edits else 1)
    batches = drawn.split(BATCH)
    with inputs_of(layer) as inputs:
        for places in track(batches, "Repairing", len(batches)):
            for view in images.views(places, random):
                cut.logits(view)
    each = len(inputs) // len(batches)
    views = [torch.cat(inputs[number::each]) for number in range(each)]
    # With the features at one scale, one list of pulls suits every model. Only a bias can make up for centring.
    centre = views[0].mean(0) * (layer.bias is not None)
    scale = (views[0] - centre).square().mean().sqrt().clamp_min(1e-12)
    old = {name: value.clone() for name, value in layer.state_dict().items()}
    labels, offsets = images.labels[drawn], images.offsets[drawn]
    weights = (images.weights[drawn] / images.weights[drawn].sum()).to(layer.weight)
    before = [layer(view) for view in views]
    for pull in PULLS:

        def loss(move: Tensor, shift: Tensor, pull: float = pull) -> Tensor:
            added = [(view - centre) / scale @ move.T + shift * (layer.bias is not None) for view in views]
            logits = [layer_logits(cut.predictor, old + new) for old, new in zip(before, added, strict=True)]
            return repair_losses(logits, labels, offsets) @ weights + pull * move.square().sum()

        move, shift = minimise(loss, [torch.zeros_like(layer.weight), layer.weight.new_zeros(layer.out_features)])
        layer.weight.copy_(old["weight"] + move / scale)
        if layer.bias is not None:
            layer.bias.copy_(old["bias"] + shift - move @ centre / scale)
        yield


def layer_logits(predictor: Predictor, outputs: Tensor) -> Tensor:
    """Logits (N, C) from the last layer's `outputs` (N, width), which come before any softmax or sigmoid."""
    return replace(predictor.scores, key=None, form="logits").logits(outputs, len(outputs))


@contextmanager
def inputs_of(layer: nn.Linear) -> Iterator[list[Tensor]]:
    found: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0].float())):
        yield found
