"""The registry of places that classifiers come from. Each file here is one, and defines `SOURCE`.

A source's library is imported only when it loads a model.
"""

import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import replace

from flint_cli.classifiers.heads import ACTIVATIONS, has_activations
from flint_cli.classifiers.modules import refuse_other_format
from flint_cli.classifiers.source import Classifier, Request, Source
from flint_cli.support.errors import InputError

SOURCES: list[Source] = [
    importlib.import_module(f"{__name__}.{file.name}").SOURCE for file in pkgutil.iter_modules(__path__)
]


def load(request: Request, sources: Sequence[Source] = SOURCES) -> Classifier:
    """Ask the source that claims the request's name."""
    forms = "; ".join(source.form for source in sources if source.form)
    if not request.name:
        raise InputError(f"No model is named. Pass --model with one of: {forms}.")
    for source in sources:
        if source.claims(request.name):
            return _with_head_guess(source.load(request), request)
    refuse_other_format(request.name)
    raise InputError(
        f"The model '{request.name}' is not one of: {forms}. "
        "A weights file goes after --weights, with its architecture after --model."
    )


def _with_head_guess(classifier: Classifier, request: Request) -> Classifier:
    is_guessed = not request.notes and request.settings.weights and request.settings.head_activation is None
    if not is_guessed or not classifier.net or not has_activations(classifier.net):
        return classifier
    return replace(classifier, guesses=classifier.guesses | {"head_activation": list(ACTIVATIONS)})
