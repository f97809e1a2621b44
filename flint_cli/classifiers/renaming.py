"""Weights and layers that the transformers library has renamed since they were saved."""

import copy
from collections.abc import Mapping
from typing import Any

import torch

from flint_cli.classifiers.checkpoints import State
from flint_cli.support.errors import InputError

# Above anything that a fresh weight is filled with.
FIRST_TAG = 1000


def without_derived(net: Any, state: State) -> State:
    """`state` without the buffers that the library once saved and now computes, such as Swin's indices."""
    saved = net.state_dict()
    derived = {key.rpartition(".")[2] for key, _ in net.named_buffers() if key not in saved}
    return {key: value for key, value in state.items() if key in saved or key.rpartition(".")[2] not in derived}


def current_keys(net: Any, state: State) -> dict[str, str]:
    """The key in `net` for each of `state` that the library loads. It is shown by filling each with its own number."""
    if set(net.state_dict()) <= set(state):
        return {}
    keys = {FIRST_TAG + number: key for number, key in enumerate(state)}
    tagged = {key: torch.full(state[key].shape, float(tag)) for tag, key in keys.items()}
    loaded = type(net).from_pretrained(
        None, config=copy.deepcopy(net.config), state_dict=tagged, ignore_mismatched_sizes=True, dtype=torch.float32
    )
    tags = {key: int(value.min()) for key, value in loaded.state_dict().items() if value.min() == value.max()}
    return {keys[tag]: key for key, tag in tags.items() if tag in keys}


def current_layer(name: str, renamed: Mapping[str, str]) -> str:
    """Today's name of the layer that was called `name`, from the old and new keys of the weights."""
    if all(old == new for old, new in renamed.items()):
        return name
    inside = [new for old, new in renamed.items() if old.startswith(f"{name}.")]
    parent, _, last = name.rpartition(".")
    if not inside:
        return f"{current_layer(parent, renamed)}.{last}" if parent else name
    words = inside[0].split(".")[:-1]
    # Only a layer that kept its own name and all its weights is sure to give the same output.
    for end in range(len(words), 0, -1):
        found = ".".join(words[:end])
        if words[end - 1] == last and [key for key in renamed.values() if key.startswith(f"{found}.")] == inside:
            return found
    raise InputError(
        f"The run reads the layer '{name}', which this version of transformers no longer has. "
        "Install the version that made the run, or fit again with `flint posthoc --model RUN`."
    )
