"""Models built by the user's own Python file, as `FILE.py:FUNCTION`."""

import importlib.util
import sys
from dataclasses import replace
from pathlib import Path

from torch import nn

from flint_cli.classifiers.modules import check_usable, code_digests
from flint_cli.classifiers.own_models import own_classifier
from flint_cli.classifiers.source import Classifier, Request, Source
from flint_cli.config.model_names import kind_of
from flint_cli.support.errors import InputError, suggestion


def _load(request: Request) -> Classifier:
    file, _, function = request.name.rpartition(":")
    path = Path(file)
    if not request.trusted:
        raise InputError(
            f"This would run Python code from {path}, named by a run or a recipe. If you trust it, pass "
            "--trust-code or set FLINT_TRUST_CODE=1, or name it yourself with --model FILE.py:FUNCTION."
        )
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. If it has moved, pass --model FILE.py:{function}.")
    net = _call(path, function)
    check_usable(net, f"What {request.name} returns")
    return replace(own_classifier(request.name, request.fill(net)), code=code_digests(net, path))


def _call(path: Path, function: str) -> nn.Module:
    spec = importlib.util.spec_from_file_location(f"flint_model_{path.stem}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    # As when the file is run as a script, it can import its neighbours; last, so they shadow no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
        if not callable(getattr(module, function, None)):
            callables = [key for key, value in vars(module).items() if callable(value)]
            raise InputError(f"{path} has no function '{function}'. {suggestion(function, callables)}")
        return getattr(module, function)()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}:{function} raised {type(error).__name__}: {error}") from error


SOURCE = Source("FILE.py:FUNCTION", lambda name: kind_of(name) == "file", _load)
