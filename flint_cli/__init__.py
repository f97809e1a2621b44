"""Show which visual concepts an image classifier relies on."""

from typing import TYPE_CHECKING, Any

from flint_cli.support.errors import InputError, WorkError

if TYPE_CHECKING:
    from flint_cli.api import evaluate, explain, fit, open_run

__version__ = "0.1.0"
__all__ = ["InputError", "WorkError", "evaluate", "explain", "fit", "open_run"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `flint --help` does not wait for torch.
    if name in __all__:
        from flint_cli import api

        return getattr(api, name)
    raise AttributeError(f"module 'flint_cli' has no attribute {name!r}")
