"""flint's own small networks, built to suit the data."""

from flint_cli.classifiers.builtin import build_builtin
from flint_cli.classifiers.source import Classifier, Request, Source
from flint_cli.config.model_names import BUILT_IN


def _load(request: Request) -> Classifier:
    if not (request.size and request.channels and request.outputs):
        return Classifier(request.name, None)
    net = build_builtin(request.name, request.settings.stages, (request.channels, *request.size), request.outputs)
    return Classifier(request.name, request.fill(net))


SOURCE = Source(", ".join(BUILT_IN), lambda name: name in BUILT_IN, _load)
