"""Models built by the user's own Python file. The only place where flint runs code that is not its own."""

import importlib.util
import sys
from pathlib import Path

from torch import nn

from flint_cli.support.errors import InputError, suggestion


def build_from_file(name: str, trusted: bool) -> nn.Module:
    """Call `FILE.py:FUNCTION`."""
    file, _, function = name.rpartition(":")
    path = Path(file)
    if not trusted:
        raise InputError(
            f"This would run Python code from {path}, named by a run or a recipe. If you trust it, pass "
            "--trust-code or set FLINT_TRUST_CODE=1, or name it yourself with --model FILE.py:FUNCTION."
        )
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. If it has moved, pass --model FILE.py:{function}.")
    spec = importlib.util.spec_from_file_location(f"flint_model_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As when the file is run as a script, it can import its neighbours; last, so they shadow no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
        if not callable(getattr(module, function, None)):
            callables = [key for key, value in vars(module).items() if callable(value)]
            raise InputError(f"{path} has no function '{function}'. {suggestion(function, callables)}")
        net = getattr(module, function)()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
    if not isinstance(net, nn.Module):
        raise InputError(f"{name} returned {type(net).__name__}. It must return a torch.nn.Module.")
    return net
