"""Naming attributes. These functions store the names in the run."""

from pathlib import Path

from flint_cli.api.arguments import Data, images_of, path_or_none
from flint_cli.config.naming import NameRequest
from flint_cli.features import naming as suggest
from flint_cli.features.naming import (
    CarriedOutput,
    CarryOptions,
    NamesOutput,
    SearchOutput,
    SuggestedOutput,
    accept_suggestions,
    adopt,
    carry,
    edit_names,
)
from flint_cli.run.run import Run


def name(
    run: Run,
    attribute: int | None = None,
    text: str | None = None,
    *,
    auto: bool = False,
    accept: bool = False,
    search: str | None = None,
    namer: str | Path | None = None,
    vocabulary: str | Path | None = None,
    import_file: str | Path | None = None,
    data: Data | None = None,
    split: str | None = None,
    skip_bad: bool = False,
) -> NamesOutput | SuggestedOutput | SearchOutput:
    """Name an attribute, or with empty text remove its name, and return all the names.

    The keywords are the flags of `flint name`: with `auto` it returns the suggestions, and with `search` the ranking.
    """
    model = None if namer is None else str(namer)
    request = NameRequest(
        attribute, text, auto, accept, search, model, path_or_none(vocabulary), path_or_none(import_file)
    )
    if not request.needs_namer:
        return NamesOutput.of(edit_names(run, request))
    images = images_of(run, data, split, skip_bad, "train")
    options = suggest.NamerOptions(request.model, request.vocabulary)
    if search is not None:
        return SearchOutput.of(suggest.search(run, images, search, options))
    result = suggest.suggest(run, images, options)
    suggest.store(result)
    if accept:
        accept_suggestions(run)
    return SuggestedOutput.of(result)


def carry_names(
    run: Run,
    old: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    min_similarity: float = 0.5,
    skip_bad: bool = False,
) -> CarriedOutput:
    """Carry the names of `old` over to `run`, as `flint name --from` does."""
    carried = carry(run, images_of(run, data, split, skip_bad, "test"), CarryOptions(old, min_similarity))
    adopt(carried)
    return CarriedOutput.of(carried)
