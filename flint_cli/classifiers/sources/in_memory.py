"""A module handed over in Python. flint works on a copy."""

from flint_cli.classifiers.modules import check_usable, copy_module
from flint_cli.classifiers.own_models import own_classifier
from flint_cli.classifiers.source import Classifier, Request, Source
from flint_cli.config.model_names import IN_MEMORY
from flint_cli.support.errors import InputError


def _load(request: Request) -> Classifier:
    if request.module is None:
        raise InputError("This was fitted to a module in memory. Say what builds it: --model FILE.py:FUNCTION.")
    check_usable(request.module, "The model")
    return own_classifier(request.name, request.fill(copy_module(request.module)))


SOURCE = Source(None, lambda name: name == IN_MEMORY, _load)
