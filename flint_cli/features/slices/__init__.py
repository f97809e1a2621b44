"""Where the classifier fails, and what its mistakes share."""

from flint_cli.features.slices.output.files import SlicesOutput
from flint_cli.features.slices.output.traits import Line, shared_lines, shared_title
from flint_cli.features.slices.output.words import (
    slice_figures,
    slice_name,
    slice_sentence,
    slice_title,
    small_slice_note,
    small_slice_sentence,
)
from flint_cli.features.slices.slicing import Slice, Slices, SlicesOptions, slices

__all__ = [
    "Line",
    "Slice",
    "Slices",
    "SlicesOptions",
    "SlicesOutput",
    "shared_lines",
    "shared_title",
    "slice_figures",
    "slice_name",
    "slice_sentence",
    "slice_title",
    "slices",
    "small_slice_note",
    "small_slice_sentence",
]
