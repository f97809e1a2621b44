"""Other people's weights: read without running code, and loaded strictly."""

import argparse
import pickle
import struct
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors

NESTS = ("state_dict", "model_state_dict", "model", "net", "weights")
State = dict[str, Tensor]


def read_weights(path: Path) -> State:
    if not path.is_file():
        raise InputError(f"There is no weights file at {path}.")
    if path.suffix == ".safetensors":
        return read_tensors(path)
    export = "Where you trust it, export the weights alone: torch.save(model.state_dict(), 'weights.pt')."
    try:
        # Training scripts often store their arguments, which are plain data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} needs full unpickling, which could run code, or is damaged. {export}") from None
    except (RuntimeError, EOFError, OSError, LookupError, ValueError, TypeError, struct.error) as error:
        raise InputError(f"{path} is not a readable checkpoint ({str(error)[:120]}). {export}") from None
    return _find_state(content, path)


def _find_state(content: Any, path: Path) -> State:
    if _is_state(content):
        return dict(content)
    if isinstance(content, Mapping):
        nested = [key for key, value in content.items() if _is_state(value)]
        known = [key for key in NESTS if key in nested]
        if known or len(nested) == 1:
            chosen = (known or nested)[0]
            # Averaged weights, such as timm's state_dict_ema, are another model.
            if others := [key for key in nested if key != chosen]:
                log.warning(f"Took the weights under '{chosen}' and left out {listing(others, 4)}.")
            return dict(content[chosen])
    found = f"the entries {listing(content)}" if isinstance(content, Mapping) else type(content).__name__
    raise InputError(f"Cannot tell where the weights are in {path}, which holds {found}. Save the state_dict alone.")


def _is_state(content: Any) -> bool:
    return isinstance(content, Mapping) and bool(content) and all(isinstance(v, Tensor) for v in content.values())


def strip_prefix(state: State, net: nn.Module) -> State:
    """Drop a wrapper's prefix, such as `module.` or `model._orig_mod.`, from the keys."""
    wanted = set(net.state_dict())
    votes: Counter[str] = Counter()
    for key in state:
        parts = key.split(".")
        votes.update(
            "".join(f"{part}." for part in parts[:i]) for i in range(len(parts)) if ".".join(parts[i:]) in wanted
        )
    best = [prefix for prefix, count in votes.items() if count == max(votes.values())]
    if not best or "" in best:
        return state
    if len(best) > 1:
        raise InputError(f"The checkpoint holds several such models, under {listing(best)}. Save the one you mean.")
    if others := [key for key in state if not key.startswith(best[0])]:
        log.warning(f"Took the weights under '{best[0]}' and left out {listing(others, 4)}.")
    return {key.removeprefix(best[0]): value for key, value in state.items() if key.startswith(best[0])}


def load_strictly(net: nn.Module, state: State, origin: str) -> None:
    wanted = net.state_dict()
    # Checkpoints from old versions of torch lack this counter, which no prediction depends on.
    missing = [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")]
    missing = [key for key in missing if not _tied_to_present(key, wanted, state)]
    problems = {
        "missing": missing,
        "not in the model": [key for key in state if key not in wanted],
        "of another shape": [
            f"{key} {list(value.shape)} for {list(wanted[key].shape)}"
            for key, value in state.items()
            if key in wanted and not nn.parameter.is_lazy(wanted[key]) and value.shape != wanted[key].shape
        ],
    }
    if any(problems.values()):
        found = "; ".join(f"{label}: {listing(keys, 4)}" for label, keys in problems.items() if keys)
        raise InputError(f"The weights in {origin} do not fit the model ({found}). Check --model.")
    # The model's own state_dict carries its modules' versions, without which MNASNet will not load.
    wanted.update(state)
    net.load_state_dict(wanted)


def _tied_to_present(key: str, wanted: State, state: State) -> bool:
    """safetensors keeps one name of a tied tensor."""
    return not nn.parameter.is_lazy(wanted[key]) and any(
        other in wanted and not nn.parameter.is_lazy(wanted[other]) and wanted[other].is_set_to(wanted[key])
        for other in state
    )
