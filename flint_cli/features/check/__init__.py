"""Everything in one go: audit, gates, names, slices and the report."""

# ruff: noqa: F401
from flint_cli.features.check.output import Check
from flint_cli.features.check.steps import CheckOptions, check_run
