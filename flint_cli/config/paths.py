"""The settings that name files or models, and moving between their absolute and relative forms."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

PATH_SETTINGS = (("data", "path"), ("data", "subject"), ("model", "weights"), ("model", "head"))
NAME_SETTINGS = (("model", "name"), ("data", "transform"))
# A link to such a file is kept. In the hub's cache it leads to a file with no suffix, and `latest.pt` may move on.
MODEL_SUFFIXES = (".onnx", ".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".npz", ".tar")
# An audit event for a path that is about to be resolved. A repeated check must notice a link that has moved on.
PATH_EVENT = "flint_cli.path"
Convert = Callable[[str], str]
BUILT_IN = ("convnet", "resnet", "resnet18", "paper-convnet", "paper-resnet18")
IN_MEMORY = "python-object"

Kind = Literal["built-in", "object", "file", "hub", "folder"]


def anchored_at(folder: Path) -> Convert:
    """Makes a path absolute, taking it as relative to `folder`."""

    def anchored(given: str) -> str:
        path = folder / Path(given).expanduser()
        sys.audit(PATH_EVENT, path)
        # Unlike Path.resolve, realpath leaves a loop of links for the reader of the file to name.
        if path.suffix.lower() in MODEL_SUFFIXES:
            return str(Path(os.path.realpath(path.parent), path.name))
        return os.path.realpath(path)

    return anchored


def relative_to(folder: Path) -> Convert:
    return lambda path: os.path.relpath(path, os.path.realpath(folder))


def convert_name(name: str, convert: Convert) -> str:
    """Convert the path in a model's name, if it has one."""
    kind = kind_of(name)
    if kind == "file":
        file, _, function = name.rpartition(":")
        return f"{convert(file)}:{function}"
    return convert(name) if kind == "folder" or (kind == "hub" and Path(convert(name)).is_dir()) else name


def convert_settings(settings: Json, convert: Convert) -> Json:
    """Convert the paths in a recipe's `settings`, in place."""
    for section, key in PATH_SETTINGS + NAME_SETTINGS:
        values = settings.get(section)
        if isinstance(values, dict) and isinstance(values.get(key), str | Path):
            text = str(values[key])
            if (section, key) in NAME_SETTINGS:
                values[key] = convert_name(text, convert)
            elif key != "subject" or not is_box(text):
                values[key] = convert(text)
    return settings


def kind_of(name: str) -> Kind:
    """It tells a model's name from a path without loading anything."""
    if name in BUILT_IN:
        return "built-in"
    if name == IN_MEMORY:
        return "object"
    if name.rpartition(":")[0].endswith(".py"):
        return "file"
    # A single letter is a Windows drive.
    return "hub" if re.match(r"[a-z][a-z0-9-]+:", name) else "folder"


def is_box(subject: str) -> bool:
    """Whether a subject is given as numbers, and not as a path."""
    return "," in subject and bool(re.fullmatch(r"[\d\s.,+%-]+", subject))


def check_subject(subject: str) -> None:
    if not is_box(subject) and not Path(subject).expanduser().exists():
        raise InputError(f"--subject '{subject}' does not exist. Give masks, boxes, or one box as 0.15,0.1,0.85,0.9.")
