"""Which layers can be tapped, and which to choose."""

import math
import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.taps import Tap, listening
from flint_cli.config.training import Interpreter
from flint_cli.support.errors import InputError, listing, suggestion

MAX_PREFIX_TOKENS = 8
# Maps need about this many cells a side to point at a part.
FINE_GRID = 12
# Scripted modules take no hooks. The others repeat their input, or give attention weights that look like a grid.
NEVER_TAPPED = (torch.jit.ScriptModule, nn.Dropout, nn.Softmax)


@dataclass(frozen=True)
class Layers:
    """The layers that can be tapped, in the order in which they finish, and those that run more than once."""

    taps: dict[str, Tap]
    repeated: list[str]


def survey_layers(predictor: Predictor, layouts: Mapping[str, str]) -> Layers:
    """Run the predictor and note what each layer produces."""
    net = predictor.net
    inputs = predictor.normalise(predictor.mean.new_ones(13, *predictor.input_shape))
    modules = {name: m for name, m in net.named_modules() if name and not isinstance(m, NEVER_TAPPED)}
    for name in layouts:
        if name not in modules:
            raise InputError(f"interpreter.layouts names no layer '{name}'. {suggestion(name, modules)}")
    seen: list[tuple[str, torch.Size]] = []
    with torch.no_grad(), listening(net, modules, lambda name, output: seen.append((name, output.shape))):
        net(inputs)
    calls = Counter(name for name, _ in seen)
    aspect = inputs.shape[2] / inputs.shape[3]
    taps = {}
    earlier: set[torch.Size] = set()
    for name, shape in seen:
        earlier.add(shape)
        if calls[name] > 1 or shape[:1] != inputs.shape[:1]:
            continue
        if name not in layouts and _split_by_head(shape, earlier):
            continue
        tap = _as_tap(name, shape[1:], aspect, layouts.get(name))
        if tap:
            taps[name] = tap
        elif name in layouts:
            raise InputError(f"Layer '{name}' gives {list(shape[1:])}, which cannot be read as {layouts[name]}.")
    return Layers(taps, [name for name, count in calls.items() if count > 1])


def _split_by_head(shape: torch.Size, earlier: set[torch.Size]) -> bool:
    """Queries and keys, (N, heads, tokens, width) cut from an earlier (N, tokens, C), only look like a grid."""
    return len(shape) == 4 and (shape[0], shape[2], shape[1] * shape[3]) in earlier


def _as_tap(name: str, shape: torch.Size, aspect: float, layout: str | None) -> Tap | None:
    def misfit(rows: int, columns: int) -> float:
        return abs(math.log(rows / columns / aspect))

    if layout == "flat" or (layout is None and len(shape) == 1):
        return Tap(name, "flat", shape.numel(), (1, 1))
    if len(shape) == 3 and layout != "tokens":
        # The grid is the pair of sides that is shaped like the image; in doubt, torch's own order.
        if layout == "channels-last" or (layout is None and misfit(*shape[:2]) + 0.1 < misfit(*shape[1:])):
            return Tap(name, "channels-last", shape[2], (shape[0], shape[1]))
        return Tap(name, "channels-first", shape[0], (shape[1], shape[2]))
    if len(shape) == 2 and layout in (None, "tokens"):
        for cells in range(shape[0], max(shape[0] - MAX_PREFIX_TOKENS - 1, 3), -1):
            rows = max(round(math.sqrt(cells * aspect)), 1)
            if cells % rows == 0 and misfit(rows, cells // rows) < 0.05:
                return Tap(name, "tokens", shape[1], (rows, cells // rows))
    return None


def choose_taps(layers: Layers, settings: Interpreter, seed: int) -> list[Tap]:
    """The named, random or automatic taps, in the order in which they finish."""
    spatial = [tap for tap in layers.taps.values() if tap.cells > 1]
    if settings.random_layers:
        if settings.random_layers > len(spatial):
            raise InputError(f"interpreter.random_layers is over the {len(spatial)} layers that can be drawn.")
        names = [tap.name for tap in random.Random(seed).sample(spatial, settings.random_layers)]
    else:
        names = settings.layers or _automatic(list(layers.taps.values()))
    for name in names:
        if name in layers.repeated:
            near = [other for other in layers.taps if other.startswith(name.rpartition(".")[0])]
            raise InputError(
                f"Layer '{name}' runs more than once per image, so it has no single output. "
                f"These would do: {listing(reversed(near or list(layers.taps)), 6)}."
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
        # One grid throughout, as in a ViT: add the block about three quarters of the way up.
        blocks = [tap for tap in spatial[:-1] if tap.grid == chosen[0].grid and tap.name[-1].isdigit()]
        blocks = [tap for tap in blocks if _depth(tap) == min(map(_depth, blocks))]
        chosen += blocks[max(len(blocks) * 3 // 4 - 1, 0) :][:1]
    last = chosen[0]
    after = [tap for tap in hidden if taps.index(tap) > taps.index(last)]
    if after and after[-1].channels not in (last.channels, last.channels * last.cells):
        chosen.append(after[-1])
    return [tap.name for tap in chosen]


def _depth(tap: Tap) -> int:
    return tap.name.count(".")
