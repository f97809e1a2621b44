"""What changed between a run's training images and images from the field, which need no labels."""

# ruff: noqa: F401
from flint_cli.features.drift.field import open_field
from flint_cli.features.drift.measuring import drift
from flint_cli.features.drift.output import Drift
