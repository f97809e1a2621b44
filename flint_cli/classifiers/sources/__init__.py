"""The registry of places that classifiers come from. Each file here is one, and defines `SOURCE`.

A source's library is imported only when it loads a model.
"""

import importlib
import pkgutil
from collections.abc import Sequence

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
            return source.load(request)
    refuse_other_format(request.name)
    raise InputError(
        f"The model '{request.name}' is not one of: {forms}. "
        "A weights file goes after --weights, with its architecture after --model."
    )
