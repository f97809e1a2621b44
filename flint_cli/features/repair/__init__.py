"""Taking a shortcut out of the classifier's weights, and checking that it is gone."""

# ruff: noqa: F401
from flint_cli.features.repair.exporting import ExportOutput, export
from flint_cli.features.repair.output import RepairOutput
from flint_cli.features.repair.request import RepairOptions, labelled
from flint_cli.features.repair.stages import repair
