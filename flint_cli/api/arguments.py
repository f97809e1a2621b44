"""Opening a run, and turning a function's loose arguments into what the features take."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from torch import nn
from torch.utils.data import DataLoader, Dataset

from flint_cli.data.imageset import ImageSet
from flint_cli.data.tensors import Normalisation, TensorData, read_dataset
from flint_cli.run.folders import find_run
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.support.devices import choose_device

T = TypeVar("T", str, int, str | int)
Data = str | Path | TensorData
File = str | Path | None
Files = str | Path | Sequence[str | Path]
Texts = str | Sequence[str]
Settings = Mapping[str, object]


def open_run(
    path: File = None, *, model: nn.Module | str | None = None, device: str = "auto", trust_code: bool = False
) -> Run:
    """Open a finished run; by default FLINT_RUN, else the newest under ./runs.

    A run of your own model needs its architecture: a module (it is copied) or `FILE.py:FUNCTION` as `model`,
    or `trust_code` (or FLINT_TRUST_CODE=1) to run the file that the run names.
    """
    return Run(find_run(Path(path) if path else None), choose_device(device), model, trusts(trust_code))


def trusts(trust_code: bool) -> bool:
    return trust_code or os.environ.get("FLINT_TRUST_CODE") == "1"


def data_choice(run: Run, data: Data | None, split: str | None, skip_bad: bool = False) -> DataChoice:
    if isinstance(data, Dataset | DataLoader):
        known = Normalisation(run.preprocessing.mean, run.preprocessing.std, run.preprocessing.bgr)
        return DataChoice(read_dataset(data, known)[0], split, skip_bad)
    return DataChoice(Path(data) if data else None, split, skip_bad)


def images_of(run: Run, data: Data | None, split: str | None, skip_bad: bool, usual_split: str) -> ImageSet:
    return open_images(run, data_choice(run, data, split, skip_bad), usual_split)


def listed(values: T | Sequence[T]) -> list[T]:
    """One value or several, as a flag that may be repeated takes them."""
    return [values] if isinstance(values, str | int) else list(values)


def path_or_none(given: File) -> Path | None:
    return None if given is None else Path(given).expanduser()


def paths(given: Files) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | Path) else given)]


def text_or_none(given: File) -> str | None:
    return None if given is None else str(given)
