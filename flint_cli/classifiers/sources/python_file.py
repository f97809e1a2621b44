"""Models built by the user's own Python file, as `FILE.py:FUNCTION`."""

from dataclasses import replace

from flint_cli.classifiers.modules import check_usable
from flint_cli.classifiers.own_models import own_classifier
from flint_cli.classifiers.source import Classifier, Request, Source
from flint_cli.config.model_names import kind_of
from flint_cli.support.user_code import code_digests, load_object, user_errors


def _load(request: Request) -> Classifier:
    build = load_object(request.name, request.trusted, "--model")
    with user_errors(request.name):
        net = build()
    check_usable(net, f"What {request.name} returns")
    return replace(own_classifier(request.name, request.fill(net)), code=code_digests(request.name))


SOURCE = Source("FILE.py:FUNCTION", lambda name: kind_of(name) == "file", _load)
