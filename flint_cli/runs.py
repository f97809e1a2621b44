"""The name under which `Run` was first released."""

from flint_cli.run.run import Run

__all__ = ["Run"]
