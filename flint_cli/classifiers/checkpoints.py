"""Other people's weights: read without running code, and loaded strictly.

Training scripts store settings and scores beside their weights. flint needs none of those, so torch's restricted
unpickler reads each into an empty stand-in: its class is never imported or called.
"""

import pickle
import pickletools
import struct
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import torch
from torch import nn

from flint_cli.classifiers.weight_sets import State as State
from flint_cli.classifiers.weight_sets import adapter_keys, choose_weights, refuse_adapter
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors

ADAPTER_FILE = "adapter_config.json"
EAGER = "Pass the ordinary torch.nn.Module that it was made from, with its weights."
OTHER_FORMATS = {".pt2": "torch.export", ".torchscript": "TorchScript", ".tflite": "TensorFlow Lite"}
# Packages whose objects are plain data.
PLAIN_PACKAGES = ("argparse", "datetime", "decimal", "fractions", "numpy", "omegaconf", "pathlib", "typing", "uuid")
PLAIN_NAMES = (
    "types.SimpleNamespace",
    "torch.torch_version.TorchVersion",
    *(f"builtins.{name}" for name in ("bool", "bytes", "dict", "float", "frozenset", "int", "list", "object")),
    *(f"builtins.{name}" for name in ("range", "slice", "str", "tuple")),
)
# Kinds of dict. The unpickler fills only real ones.
MAPPINGS = ("defaultdict", "AttributeDict", "EasyDict", "CfgNode", "Munch")
EXPORT = "Where you trust it, export the weights alone: torch.save(model.state_dict(), 'weights.pt')."


class _Ignored:
    def __init__(self, *arguments: object):
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _PlainMapping:
    def __new__(cls, *arguments: object) -> OrderedDict[object, object]:  # type: ignore[misc]
        return OrderedDict()


def read_weights(path: Path, wanted: str | None = None, is_timm: bool = False) -> State:
    """`wanted` is `model.weight_set`."""
    if not path.is_file():
        raise InputError(f"There is no weights file at {path}.")
    refuse_other_format(str(path))
    if path.with_name(ADAPTER_FILE).exists():
        refuse_adapter(f"An adapter lies beside {path}", wanted)
    content = read_tensors(path) if path.suffix == ".safetensors" else _unpickle(path)
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not weights by name. Save the state_dict alone.")
    if any(_is_quantised(entries) for entries in (content, *content.values()) if isinstance(entries, Mapping)):
        raise InputError(f"{path} holds quantised weights. Pass the weights as they were before quantisation.")
    return choose_weights(content, path, wanted, is_timm)


def refuse_other_format(name: str) -> None:
    """Refuse, by name, a file that holds a model compiled for deployment."""
    if kind := OTHER_FORMATS.get(Path(name).suffix.lower()):
        raise InputError(f"{name} is a model exported with {kind}, which leaves no layers to tap. {EAGER}")


def own_keys(state: State, net: nn.Module, quiet: bool = False) -> State:
    """`state` under the keys of `net`: with no wrapper's prefix and, unless `net` is pruned too, no masks."""
    wanted = set(net.state_dict())
    state = _without_prefix(state, wanted, quiet)
    # torch.nn.utils.prune stores `weight` as `weight_orig` and `weight_mask`.
    for key in [key.removesuffix("_mask") for key in state if key.endswith("_mask") and key not in wanted]:
        if f"{key}_orig" in state:
            state[key] = state.pop(f"{key}_orig") * state.pop(f"{key}_mask")
    return state


def _without_prefix(state: State, wanted: set[str], quiet: bool) -> State:
    """Drop the prefix, such as `module.` or `model._orig_mod.`, that leaves most of the keys among those `wanted`."""
    votes = Counter({"": 0})
    for key in state:
        starts = [0, *(place + 1 for place, letter in enumerate(key) if letter == ".")]
        votes.update(key[:start] for start in starts if key[start:] in wanted)
    best = [prefix for prefix, count in votes.items() if count == max(votes.values())]
    if len(best) > 1 and "" not in best:
        names = " or ".join(prefix.rstrip(".") for prefix in best)
        raise InputError(f"The checkpoint holds several such models. Choose one with --set model.weight_set={names}.")
    prefix, *copies = sorted(best)
    others = {key: value for key, value in state.items() if not key.startswith(prefix) or key.startswith(tuple(copies))}
    if adapters := adapter_keys(others):
        raise InputError(f"The checkpoint holds an adapter ({listing(adapters, 2)}). Save the merged weights.")
    if others and not quiet:
        log.warning(f"Left out {listing(others, 4)}, which lie beside the model's weights.")
    return {key.removeprefix(prefix): value for key, value in state.items() if key not in others}


def load_strictly(net: nn.Module, state: State, origin: str) -> None:
    """Fill `net` with `state`, or say every way in which they differ."""
    wanted = net.state_dict()
    present = {key: wanted[key] for key in state if key in wanted and not nn.parameter.is_lazy(wanted[key])}

    def is_tied(key: str) -> bool:
        """safetensors keeps one name of a tied tensor."""
        return not nn.parameter.is_lazy(wanted[key]) and any(map(wanted[key].is_set_to, present.values()))

    # Checkpoints from old versions of torch lack this counter, which no prediction depends on.
    absent = [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")]
    reshaped = [key for key, own in present.items() if state[key].shape != own.shape]
    problems = {
        "missing": [key for key in absent if not is_tied(key)],
        "not in the model": [key for key in state if key not in wanted],
        "of another shape": [f"{key} {list(state[key].shape)} for {list(wanted[key].shape)}" for key in reshaped],
    }
    if any(problems.values()):
        found = "; ".join(f"{label}: {listing(keys, 4)}" for label, keys in problems.items() if keys)
        # Position embeddings grow with the input.
        advice = " If it was trained at another size, set data.size." if any("pos" in key for key in reshaped) else ""
        raise InputError(f"The weights in {origin} do not fit the model ({found}). Check --model.{advice}")
    # The model's own state_dict carries its modules' versions, without which MNASNet will not load.
    wanted.update(state)
    net.load_state_dict(wanted)


def _is_quantised(content: Mapping[object, object]) -> bool:
    return any("_packed_params" in str(key) or getattr(value, "is_quantized", False) for key, value in content.items())


def _unpickle(path: Path) -> object:
    try:
        names = _classes_named(path)
        stand_ins = [(stand_in, name) for name in names if (stand_in := _stand_in(name))]
        with torch.serialization.safe_globals(stand_ins):  # type: ignore[arg-type]
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        foreign = [name for name in names if not _stand_in(name)] if zipfile.is_zipfile(path) else []
        held = f" It holds {listing(sorted(foreign), 3)}." if foreign else ""
        raise InputError(f"{path} needs full unpickling, which could run code, or is damaged.{held} {EXPORT}") from None
    except (RuntimeError, EOFError, OSError, LookupError, ValueError, TypeError, struct.error) as error:
        raise InputError(f"{path} is not a readable checkpoint ({str(error)[:120]}). {EXPORT}") from None


def _classes_named(path: Path) -> list[str]:
    """The classes and functions that the file refers to, which torch may not allow."""
    if not zipfile.is_zipfile(path):
        # Before torch 1.6, a file began with three pickles of headers, then its content.
        with path.open("rb") as file:
            steps = [step for _ in range(4) for step in pickletools.genops(file)]
        names = {str(argument).replace(" ", ".") for code, argument, _ in steps if code.name == "GLOBAL"}
        # The unpickler renames Python 2's built-ins, so they are all listed here.
        return [*names, *PLAIN_NAMES]
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise InputError(f"{path} is TorchScript, whose layers cannot be tapped. {EAGER}")
    with suppress(pickle.UnpicklingError):
        return torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return []


def _stand_in(name: str) -> type | None:
    if name.rpartition(".")[2] in MAPPINGS:
        return _PlainMapping
    return _Ignored if name in PLAIN_NAMES or name.partition(".")[0] in PLAIN_PACKAGES else None
