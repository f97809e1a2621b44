"""Names for attributes: given by a person, suggested by a model, or carried from an earlier run."""

# ruff: noqa: F401
from flint_cli.embeddings.namer import NamerUnavailable, has_default_namer
from flint_cli.features.naming.carrying import Carried, carry, similarity
from flint_cli.features.naming.choosing import LEAST_SCORE
from flint_cli.features.naming.editing import NameList, accept_suggestions, apply_edits, decision_text, edit_names
from flint_cli.features.naming.suggestions import (
    SMALL_GREY,
    NamerOptions,
    Search,
    Suggested,
    phrase_maps,
    search,
    suggest,
)
from flint_cli.features.naming.vocabulary import read_vocabulary
