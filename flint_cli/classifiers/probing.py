"""Trying a network on made-up images, to see what each layer gives and which part of the image it answers to.

Nothing here needs gradients, training or data, or draws on torch's global random numbers.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.classifiers.grids import channel_axes
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.taps import listening, recording_until_last

# Changed images per pass, each of which also holds the unchanged one.
BATCH = 8
# How far each pixel of a stripe moves: alike, so that none counts for more. More would saturate a deep network.
CHANGE = 0.2


@dataclass(frozen=True)
class LayerShape:
    """What a layer gives: its `shape` for one image, and where in the raw tensor the images' axis lies.

    `channel_axes` are those of `shape` that could be channels with cells beside them. A vector has none.
    """

    shape: torch.Size
    batch_axis: int
    channel_axes: tuple[int, ...]


# For each axis of a layer's output that could be its channels: how much each of the cells, which the other axes
# hold, moves when each stripe changes, as (stripes, cells).
Responses = dict[int, Tensor]


@torch.no_grad()
def layer_outputs(predictor: Predictor, names: list[str]) -> tuple[dict[str, LayerShape], list[str]]:
    """The layers that give one tensor per image, in the order in which they finish; and those that run again."""
    of_two = _shapes(predictor, names, 2)
    of_three = dict(_shapes(predictor, names, 3))
    calls = Counter(name for name, _ in of_two)
    outputs = {}
    for name, shape in of_two:
        for axis in range(len(shape)):
            grown = (*shape[:axis], 3, *shape[axis + 1 :])
            if calls[name] == 1 and shape[axis] == 2 and of_three.get(name) == grown:
                own = shape[:axis] + shape[axis + 1 :]
                outputs[name] = LayerShape(own, axis, channel_axes(own, predictor.input_shape[1:]))
    return outputs, [name for name, count in calls.items() if count > 1]


@torch.no_grad()
def measure_responses(
    predictor: Predictor, outputs: Mapping[str, LayerShape], rows: Tensor, columns: Tensor, seed: int
) -> dict[str, Responses]:
    """Change a textured image in each horizontal stripe of `rows` (R, H), then each upright one of `columns` (S, W).

    Returns each layer's responses, (R + S, cells), on the CPU.
    """
    _, height, width = predictor.input_shape
    masks = torch.cat([rows[:, :, None].expand(-1, -1, width), columns[:, None].expand(-1, height, -1)])
    random = torch.Generator().manual_seed(seed)
    base = _texture(predictor.input_shape, random)
    change = CHANGE * (_texture(predictor.input_shape, random) - base).sign()

    def measure(count: int) -> list[dict[str, Responses]]:
        changed = ((base + batch * change).clamp(0, 1) for batch in masks[:, None].split(count))
        return [_responses(predictor, outputs, torch.cat([base[None], batch])) for batch in changed]

    parts = predictor.in_batches(measure, BATCH)
    return {
        name: {axis: torch.cat([part[name][axis] for part in parts]) for axis in parts[0][name]} for name in outputs
    }


def _responses(predictor: Predictor, outputs: Mapping[str, LayerShape], pixels: Tensor) -> dict[str, Responses]:
    """How far each layer's cells (n, cells) move from the first of `pixels` (1 + n, channels, H, W) to each other."""
    found = {}

    def record(name: str, raw: Tensor) -> None:
        first, *later = raw.unbind(outputs[name].batch_axis)
        # One image at a time stays in the processor's cache.
        found[name] = {
            axis: torch.stack([(one - first).abs_().float().sum(axis).flatten() for one in later]).cpu()
            for axis in outputs[name].channel_axes
        }

    with recording_until_last(predictor.net, list(outputs), record):
        predictor.run(pixels.to(predictor.mean.device))
    return found


def _shapes(predictor: Predictor, names: list[str], images: int) -> list[tuple[str, torch.Size]]:
    seen: list[tuple[str, torch.Size]] = []
    pixels = _texture(predictor.input_shape, torch.Generator().manual_seed(0)).expand(images, -1, -1, -1)
    with listening(predictor.net, names, lambda name, output: seen.append((name, output.shape))):
        predictor.run(pixels.to(predictor.mean.device))
    return seen


def _texture(shape: tuple[int, int, int], random: torch.Generator) -> Tensor:
    """Pixels (channels, H, W) in [0, 1] with detail at several scales and the same amount everywhere."""
    channels, height, width = shape
    total = torch.zeros(1, channels, height, width)
    for grain in (1, 3, 9):
        noise = torch.randn(1, channels, height // grain + 1, width // grain + 1, generator=random)
        total += F.interpolate(noise, (height, width))
    return total[0].sigmoid()
