"""Reading what torch.save wrote, with torch's restricted unpickler.

Training scripts store settings and scores beside their weights. flint needs none of those, so each is read into an
empty stand-in: its class is never imported or called.
"""

import pickle
import pickletools
import struct
import zipfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import torch

from flint_cli.classifiers.modules import EAGER
from flint_cli.support.errors import InputError, listing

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


def read_pickle(path: Path) -> object:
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
        return _classes_in_old_format(path)
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise InputError(f"{path} is TorchScript, whose layers cannot be tapped. {EAGER}")
    with suppress(pickle.UnpicklingError):
        return torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return []


def _classes_in_old_format(path: Path) -> list[str]:
    """Before torch 1.6, a file began with three pickles of headers, then its content."""
    with path.open("rb") as file:
        steps = [step for _ in range(4) for step in pickletools.genops(file)]
    names = {str(argument).replace(" ", ".") for code, argument, _ in steps if code.name == "GLOBAL"}
    # The unpickler renames Python 2's built-ins, so they are all listed here.
    return [*names, *PLAIN_NAMES]


def _stand_in(name: str) -> type | None:
    if name.rpartition(".")[2] in MAPPINGS:
        return _PlainMapping
    return _Ignored if name in PLAIN_NAMES or name.partition(".")[0] in PLAIN_PACKAGES else None
