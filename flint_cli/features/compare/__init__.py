"""What changed between two classifiers."""

# ruff: noqa: F401
from flint_cli.features.compare.comparison import CompareOptions, compare
from flint_cli.features.compare.output import Comparison
