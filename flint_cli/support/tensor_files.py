"""Tensors on disk, as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from flint_cli.support.errors import InputError
from flint_cli.support.files import write_bytes


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # Copies, because the format takes neither tied nor channels-last tensors.
    plain = {k: v.detach().cpu().clone(memory_format=torch.contiguous_format) for k, v in tensors.items()}
    write_bytes(path, save(plain))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from None
