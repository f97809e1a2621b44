"""The labels that may be wrong."""

# ruff: noqa: F401
from flint_cli.features.labels.analysis import check_labels
from flint_cli.features.labels.output import LabelCheck, LabelledSplit
