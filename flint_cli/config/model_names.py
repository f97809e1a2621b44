"""The forms that name a model. They tell a name from a path without loading anything."""

import re
from pathlib import Path
from typing import Literal

BUILT_IN = ("convnet", "resnet", "resnet18", "paper-convnet", "paper-resnet18")
IN_MEMORY = "python-object"

Kind = Literal["built-in", "object", "file", "hub", "folder"]


def kind_of(name: str) -> Kind:
    if name in BUILT_IN:
        return "built-in"
    if name == IN_MEMORY:
        return "object"
    if name.rpartition(":")[0].endswith(".py"):
        return "file"
    # A single letter is a Windows drive.
    return "hub" if re.match(r"[a-z][a-z0-9-]+:", name) else "folder"


def anchor_model_name(name: str, folder: Path) -> str:
    """Make the path in a model's name absolute, taking it as relative to `folder`."""
    kind = kind_of(name)
    if kind == "file":
        file, _, function = name.rpartition(":")
        return f"{(folder / Path(file).expanduser()).resolve()}:{function}"
    if kind == "folder" or (kind == "hub" and (folder / name).is_dir()):
        return str((folder / Path(name).expanduser()).resolve())
    return name
