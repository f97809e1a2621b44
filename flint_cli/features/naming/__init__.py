"""Names for attributes: given by a person, suggested by a model, or carried from an earlier run."""

# ruff: noqa: F401
from flint_cli.embeddings.namer import NamerUnavailable, has_default_namer
from flint_cli.features.naming.carry_output import CarriedOutput
from flint_cli.features.naming.carrying import CarryOptions, adopt, carry
from flint_cli.features.naming.editing import accept_suggestions, apply_edits, edit_names, edits_file, parse_edits
from flint_cli.features.naming.matching import similarity
from flint_cli.features.naming.output import NamesOutput, SearchOutput, SuggestedOutput
from flint_cli.features.naming.page_edits import decision_text
from flint_cli.features.naming.suggestions import (
    LEAST_SCORE,
    SMALL_GREY,
    NamerOptions,
    phrase_maps,
    search,
    store,
    suggest,
)
from flint_cli.features.naming.words.vocabulary import read_vocabulary
