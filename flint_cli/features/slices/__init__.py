"""Where the classifier fails, and what its mistakes share."""

# ruff: noqa: F401
from flint_cli.features.slices.analysis import slices
from flint_cli.features.slices.output import Slices
from flint_cli.features.slices.search import Slice
from flint_cli.features.slices.words import (
    Line,
    shared_lines,
    shared_title,
    slice_figures,
    slice_name,
    slice_sentence,
    slice_title,
    small_slice_sentence,
)
