"""The forms that name a model. They tell a name from a path without loading anything."""

import re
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
