"""Which layers can be tapped, and which to choose."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from flint_cli.classifiers.geometry import Geometry
from flint_cli.classifiers.grids import sizes_like
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.probing import LayerShape, layer_outputs
from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Interpreter
from flint_cli.support.errors import InputError, listing, suggestion
from flint_cli.support.progress import log

# Maps need about this many cells a side to point at a part.
FINE_GRID = 12
# A layer of a backbone has at least one in so many of the widest one's channels, and so many cells a side.
WIDE = 4
FEWEST_CELLS = 4
# Scripted modules take no hooks. The others repeat their input, or give attention weights.
NEVER_TAPPED = (torch.jit.ScriptModule, nn.Dropout, nn.Softmax)


@dataclass(frozen=True)
class Layers:
    """The layers that can be tapped, in the order in which they finish.

    The `repeated` ones run more than once; the cells of the `unplaced` ones form no grid on the image.
    """

    taps: dict[str, Tap]
    repeated: list[str]
    unplaced: list[str]


def survey_layers(predictor: Predictor, layouts: Mapping[str, str]) -> Layers:
    """Measure each layer's grid, unless `layouts` states how to read it."""
    names = [name for name, layer in predictor.net.named_modules() if name and not isinstance(layer, NEVER_TAPPED)]
    for name in layouts:
        if name not in names:
            raise InputError(f"interpreter.layouts names no layer '{name}'. {suggestion(name, names)}")
    outputs, repeated = layer_outputs(predictor, names)
    found = Geometry(predictor, outputs).taps
    for name in [name for name in layouts if name in outputs]:
        found[name] = _stated_tap(name, outputs[name], layouts[name], predictor.input_shape[1:])
    taps = {name: found[name] for name in outputs if name in found}
    return Layers(taps, repeated, [name for name in outputs if name not in found])


def _stated_tap(name: str, output: LayerShape, layout: str, image: tuple[int, int]) -> Tap:
    shape = output.shape
    if layout == "flat":
        return Tap(name, layout, shape.numel(), (1, 1), output.batch_axis)
    if layout == "channels-first" and len(shape) == 3 and output.batch_axis == 0:
        return Tap(name, layout, shape[0], (shape[1], shape[2]))
    if layout == "channels-last" and len(shape) == 3:
        return Tap(name, layout, shape[2], (shape[0], shape[1]), output.batch_axis)
    if layout == "tokens" and len(shape) == 2 and (sizes := sizes_like(image, shape[0])):
        return Tap(name, layout, shape[1], sizes[0], output.batch_axis)
    raise InputError(f"Layer '{name}' gives {list(shape)}, which cannot be read as {layout}.")


def choose_taps(layers: Layers, settings: Interpreter, seed: int, locates: bool = False) -> list[Tap]:
    """The named, random or automatic taps, in the order in which they finish. A detector or segmenter `locates`."""
    spatial = [tap for tap in layers.taps.values() if tap.cells > 1]
    if settings.random_layers:
        if settings.random_layers > len(spatial):
            raise InputError(f"interpreter.random_layers is over the {len(spatial)} layers that can be drawn.")
        names = [tap.name for tap in random.Random(seed).sample(spatial, settings.random_layers)]
    else:
        candidates = list(layers.taps.values())
        names = settings.layers or _automatic(_backbone(candidates) if locates and spatial else candidates)
    if layers.unplaced and not spatial and not settings.layers:
        log.warning("No layer has cells that each answer to their own part of the image, so maps cannot say where.")
    for name in names:
        if name in layers.repeated:
            near = [other for other in layers.taps if other.startswith(name.rpartition(".")[0])]
            raise InputError(
                f"Layer '{name}' runs more than once per image, so it has no single output. "
                f"These would do: {listing(reversed(near or list(layers.taps)), 6)}."
            )
        if name in layers.unplaced:
            raise InputError(
                f"The cells of layer '{name}' do not each answer to their own part of the image, so maps of it would "
                f"mislead. See `flint layers` for others, or state its layout: --set interpreter.layouts.{name}=LAYOUT."
            )
        if name not in layers.taps:
            raise InputError(f"No layer '{name}' can be tapped. {suggestion(name, layers.taps)} See `flint layers`.")
    return [tap for name, tap in layers.taps.items() if name in names]


def _automatic(taps: list[Tap]) -> list[str]:
    """The last grid, which knows the class; finer ones, which know where; and a dense layer if one follows."""
    spatial = [tap for tap in taps if tap.cells > 1]
    hidden = [tap for tap in taps if tap.cells == 1 and tap.channels != taps[-1].channels]
    if not spatial:
        if not hidden:
            raise InputError("The model has no hidden layer that can be tapped. It needs eager-mode submodules.")
        return [hidden[-1].name]
    chosen = [spatial[-1]]
    while min(chosen[-1].grid) < FINE_GRID and len(chosen) < 3:
        finer = [tap for tap in spatial[: spatial.index(chosen[-1])] if tap.cells > chosen[-1].cells]
        if not finer:
            break
        # Of the layers on that grid, the outermost is the trunk rather than a branch inside a block.
        same = [tap for tap in finer if tap.grid == finer[-1].grid]
        chosen.append(min(reversed(same), key=_depth))
    if len(chosen) == 1:
        chosen += _earlier_block([tap for tap in spatial[:-1] if tap.grid == chosen[0].grid])
    last = chosen[0]
    after = [tap for tap in hidden if taps.index(tap) > taps.index(last)]
    if after and after[-1].channels not in (last.channels, last.channels * last.cells):
        chosen.append(after[-1])
    return [tap.name for tap in chosen]


def _backbone(taps: list[Tap]) -> list[Tap]:
    """The wide grids up to the coarsest of them. After it come the layers that draw boxes and masks."""
    spatial = [tap for tap in taps if tap.cells > 1]
    wide = [tap for tap in spatial if WIDE * tap.channels >= max(other.channels for other in spatial)]
    wide = [tap for tap in wide if min(tap.grid) >= FEWEST_CELLS] or wide
    coarsest = min(tap.cells for tap in wide)
    last = max(reversed([tap for tap in wide if tap.cells == coarsest]), key=lambda tap: (tap.channels, -_depth(tap)))
    return spatial[: spatial.index(last) + 1]


def _earlier_block(taps: list[Tap]) -> list[Tap]:
    """Where one grid runs throughout, as in a ViT: the block about three quarters of the way up `taps`, if any."""
    numbered = [tap for tap in taps if tap.name[-1].isdigit()]
    if not numbered:
        return []
    outermost = min(map(_depth, numbered))
    blocks = [tap for tap in numbered if _depth(tap) == outermost]
    block = blocks[max(len(blocks) * 3 // 4 - 1, 0)]
    before = [tap for tap in taps[: taps.index(block)] if not tap.name.startswith(f"{block.name}.")]
    # So shallow a transformer's first block already writes the class into every token. Its input knows where.
    if block == blocks[0] and block.layout == "tokens" and before:
        return before[-1:]
    return [block]


def _depth(tap: Tap) -> int:
    return tap.name.count(".")
