"""What changed between two classifiers."""

from flint_cli.features.compare.comparison import CompareOptions, compare
from flint_cli.features.compare.output import ComparisonOutput

__all__ = ["CompareOptions", "ComparisonOutput", "compare"]
