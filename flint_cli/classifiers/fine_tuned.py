"""A hub's architecture, altered as fine-tuning altered it: the weights tell how."""

import math
import re
from collections import OrderedDict
from itertools import pairwise

import torch
from torch import nn

from flint_cli.classifiers.checkpoints import load_strictly, own_keys
from flint_cli.classifiers.source import ModelRequest
from flint_cli.classifiers.weight_sets import State, under
from flint_cli.support.files import Json

POSITION_KEYS = ("pos_embed", "pos_embedding")
ACTIVATIONS = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "hardswish": nn.Hardswish,
    "leaky-relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "none": nn.Identity,
}
ADDED = "_flint_activation"


def fill_fine_tuned(net: nn.Module, request: ModelRequest) -> Json:
    """Shape `net`'s stem and head for the request's weights, and load them. Returns notes for the run."""
    state = own_keys(request.state or {}, net)
    outputs = len(last_layer(net).weight)
    _resize_ends(net, state, outputs)
    head = request.notes.get("head") or _other_head(net, state, request.settings.head_activation or "relu")
    if head and (stack := _rebuilt(under(head["path"], state), head["layers"], head["activation"])) is not None:
        net.set_submodule(head["path"], stack)
    if getattr(net, "num_classes", None) == outputs:
        net.num_classes = len(last_layer(net).weight)  # type: ignore[assignment]
    load_strictly(net, state, request.origin)
    return {"head": head} if head else {}


def last_layer(net: nn.Module) -> nn.Linear | nn.Conv2d:
    return [layer for layer in net.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]


def replace_head(net: nn.Module, classes: int) -> None:
    """Give `net` a fresh last layer with `classes` outputs, unless it has that many."""
    head = last_layer(net)
    if len(head.weight) != classes:
        _reshape(head, torch.Size([classes, *head.weight.shape[1:]]))


def has_activations(net: nn.Module) -> bool:
    """Whether a head that was rebuilt has any, which its weights do not record."""
    return any(name.endswith(ADDED) for name, _ in net.named_modules())


def misfits(net: nn.Module, state: State | None) -> list[tuple[torch.Size, torch.Size]]:
    """The shapes in `state` and in `net` of each weight that differs in shape."""
    saved = own_keys(state or {}, net, quiet=True)
    shapes = [(saved[key].shape, own.shape) for key, own in net.state_dict().items() if key in saved and own.ndim]
    return [(theirs, own) for theirs, own in shapes if theirs != own]


def position_tokens(state: State) -> int | None:
    """The length of a ViT's position embedding (1, tokens, channels)."""
    embeddings = (value for key, value in state.items() if key.endswith(POSITION_KEYS))
    return next((value.shape[1] for value in embeddings if value.ndim == 3), None)


def trained_size(state: State | None, usual: tuple[int, int], tokens: int | None) -> tuple[int, int]:
    """The square input that a ViT's weights were trained on, given that it has `tokens` at its `usual` size."""
    saved = position_tokens(state or {})
    if not tokens or not saved or saved == tokens:
        return usual
    usual_cells = math.isqrt(tokens)
    patches = saved - (tokens - usual_cells**2)
    cells = math.isqrt(max(patches, 1))
    if cells**2 != patches:
        return usual
    side = usual[0] // usual_cells * cells
    return side, side


def _resize_ends(net: nn.Module, state: State, outputs: int) -> None:
    """Size the stem's inputs, and the outputs of the heads that now have so many, from a fine-tuned checkpoint."""
    for name, layer in net.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            have = layer.weight.shape
            saved = state.get(f"{name}.weight", layer.weight).shape
            is_head = have[0] == outputs and have[1:] == saved[1:]
            # Several convolutions can read the image, as in RepVGG.
            is_stem = have[1] == 3 and have[0] == saved[0] and have[2:] == saved[2:]
            if have != saved and (is_head or is_stem):
                _reshape(layer, saved)


def _reshape(layer: nn.Linear | nn.Conv2d, shape: torch.Size) -> None:
    layer.weight = nn.Parameter(torch.empty(shape))
    if layer.bias is not None:
        layer.bias = nn.Parameter(torch.empty(shape[0]))
    if isinstance(layer, nn.Linear):
        layer.out_features, layer.in_features = shape
    else:
        layer.out_channels, layer.in_channels = shape[:2]
    layer.reset_parameters()


def _other_head(net: nn.Module, state: State, activation: str) -> Json | None:
    """Notes on the dense layers that `state` has for the last of `net`, or for the smallest Sequential around it."""
    own = net.state_dict()
    foreign = [key for key, value in state.items() if key not in own or own[key].shape != value.shape]
    dense = [name for name, layer in net.named_modules() if isinstance(layer, nn.Linear)]
    if not foreign or not dense:
        return None  # Weights that only lack something are damaged, not another head.
    differing = foreign + [key for key in own if key not in state and not key.endswith("num_batches_tracked")]
    path = dense[-1]
    while not all(key.startswith(f"{path}.") for key in differing):
        path = path.rpartition(".")[0]
        if not path or not isinstance(net.get_submodule(path), nn.Sequential):
            return None
    names = list(dict.fromkeys(key.rpartition(".")[0] for key in under(path, state)))
    # safetensors sorts its keys as text.
    if all(re.fullmatch(r"\d+(\.\d+)*", name) for name in names):
        names.sort(key=lambda name: [int(word) for word in name.split(".")])
    return {"path": path, "layers": names, "activation": activation}


def _rebuilt(saved: State, names: list[str], activation: str) -> nn.Module | None:
    """The layers in order, with an activation after each hidden dense one: at the first gap in their numbers."""
    layers = {name: _layer(under(name, saved)) for name in names}
    dense = [layer for layer in layers.values() if isinstance(layer, nn.Linear)]
    if not dense or None in layers.values() or any(a.out_features != b.in_features for a, b in pairwise(dense)):
        return None  # Strict loading then says what does not fit.
    if "" in layers:
        return layers[""]
    stack = nn.Sequential(OrderedDict(flint_flatten=nn.Flatten()))
    previous = ""
    due = False
    for name, layer in layers.items():
        parent, _, last = name.rpartition(".")
        holder = _holder(stack, parent)
        if due and not _follows_at_once(name, previous):
            holder.add_module(f"{last}{ADDED}", ACTIVATIONS[activation]())
            due = False
        holder.add_module(last, layer)
        due = layer is not dense[-1] if isinstance(layer, nn.Linear) else due
        previous = name
    return stack


def _layer(weights: State) -> nn.Module | None:
    weight = weights.get("weight")
    if weight is None or any("." in key for key in weights):
        return None
    if weight.ndim == 2:
        return nn.Linear(weight.shape[1], weight.shape[0], bias="bias" in weights)
    if weight.ndim == 1:
        return nn.BatchNorm1d(len(weight)) if "running_mean" in weights else nn.LayerNorm(len(weight))
    return None


def _holder(stack: nn.Module, path: str) -> nn.Module:
    """The Sequential at `path` in `stack`, made if it is not there yet."""
    for word in filter(None, path.split(".")):
        if word not in dict(stack.named_children()):
            stack.add_module(word, nn.Sequential())
        stack = stack.get_submodule(word)
    return stack


def _follows_at_once(name: str, previous: str) -> bool:
    """Whether the numbers leave no room between two layers, as in `2` and `3`, or `2` and `3.0`."""
    *parents, last = previous.split(".")
    if not last.isdigit():
        return False
    following = ".".join([*parents, str(int(last) + 1)])
    return bool(re.fullmatch(rf"{re.escape(following)}(\.0)*", name))
