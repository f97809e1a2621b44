"""Testing a user's hunch about what the classifier uses, whether or not an attribute found it."""

# ruff: noqa: F401
from flint_cli.features.probe.output import Probe
from flint_cli.features.probe.probing import ProbeOptions, probe
