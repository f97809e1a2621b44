"""Traits: cues that are only a score for each image, and so are tested by counter-examples and not by an edit."""

# ruff: noqa: F401
from flint_cli.cues.traits.candidates import Description
from flint_cli.cues.traits.known import KnownTrait
from flint_cli.cues.traits.search import TraitSearch, TraitTest
from flint_cli.cues.traits.trait import Trait
