"""The forms that name a model."""

from pathlib import Path
from typing import Literal

BUILT_IN = ("convnet", "resnet", "resnet18", "paper-convnet", "paper-resnet18")
IN_MEMORY = "python-object"

Kind = Literal["built-in", "torchvision", "timm", "file", "object", "run"]


def kind_of(name: str) -> Kind:
    if name in BUILT_IN:
        return "built-in"
    if name == IN_MEMORY:
        return "object"
    if name.startswith("torchvision:"):
        return "torchvision"
    if name.startswith("timm:"):
        return "timm"
    return "file" if name.rpartition(":")[0].endswith(".py") else "run"


def anchor_model_name(name: str, folder: Path) -> str:
    """Make the path in a model's name absolute, taking it as relative to `folder`."""
    if kind_of(name) == "file":
        file, _, function = name.rpartition(":")
        return f"{(folder / Path(file).expanduser()).resolve()}:{function}"
    return str((folder / Path(name).expanduser()).resolve()) if kind_of(name) == "run" else name
