"""People's decisions on findings."""

# ruff: noqa: F401
from flint_cli.features.review.decisions import HEADINGS, Review, decide
