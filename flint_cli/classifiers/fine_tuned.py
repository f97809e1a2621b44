"""A hub's architecture, altered as fine-tuning altered it: the weights tell how."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from flint_cli.classifiers.checkpoints import State, load_strictly, own_keys
from flint_cli.classifiers.heads import rebuild_head
from flint_cli.classifiers.source import Request
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

POSITION_KEYS = ("pos_embed", "pos_embedding")


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turn a failure to fetch or build the model `name` into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each hub client has its own family of network errors.
        raise InputError(f"Cannot load {name} ({error}). Pass local weights with --weights FILE.") from None


def fill_fine_tuned(net: nn.Module, request: Request) -> Json:
    """Shape `net`'s stem and head for the request's weights, and load them. Returns notes for the run."""
    assert request.state is not None
    state = own_keys(request.state, net)
    _resize_ends(net, state)
    head = rebuild_head(net, state, request.settings.head_activation, request.notes.get("head"))
    load_strictly(net, state, request.origin)
    return {"head": head} if head else {}


def replace_head(net: nn.Module, classes: int) -> None:
    """Give `net` a fresh last layer with `classes` outputs, unless it has that many."""
    head = [layer for layer in net.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
    if len(head.weight) != classes:
        _reshape(head, torch.Size([classes, *head.weight.shape[1:]]))


def position_tokens(state: Mapping[str, Tensor]) -> int | None:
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


def _resize_ends(net: nn.Module, state: State) -> None:
    """Size the stem's inputs and the heads' outputs from a fine-tuned checkpoint."""
    layers = [(name, layer) for name, layer in net.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    outputs = len(layers[-1][1].weight)
    for name, layer in layers:
        have = layer.weight.shape
        saved = state.get(f"{name}.weight", layer.weight).shape
        is_head = have[0] == outputs and have[1:] == saved[1:]
        # Several convolutions can read the image, as in RepVGG.
        is_stem = have[1] == 3 and have[0] == saved[0] and have[2:] == saved[2:]
        if have != saved and (is_head or is_stem):
            _reshape(layer, saved)
            if is_head and hasattr(net, "num_classes"):
                net.num_classes = saved[0]  # type: ignore[assignment]


def _reshape(layer: nn.Linear | nn.Conv2d, shape: torch.Size) -> None:
    layer.weight = nn.Parameter(torch.empty(shape))
    if layer.bias is not None:
        layer.bias = nn.Parameter(torch.empty(shape[0]))
    if isinstance(layer, nn.Linear):
        layer.out_features, layer.in_features = shape
    else:
        layer.out_channels, layer.in_channels = shape[:2]
    layer.reset_parameters()
