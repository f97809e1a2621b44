"""The user's cache: what is slow to get and safe to delete."""

import os
from pathlib import Path


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "flint"
    return Path(os.environ.get("FLINT_CACHE") or usual).expanduser()
