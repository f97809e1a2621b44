"""From a function's loose arguments to what the engine takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from torch.utils.data import DataLoader, Dataset

from flint_cli.data.imageset import ImageSet
from flint_cli.data.tensors import Normalisation, TensorData, read_dataset
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run

T = TypeVar("T", str, int, str | int)
Data = str | Path | TensorData


def data_choice(run: Run, data: Data | None, split: str | None, skip_bad: bool = False) -> DataChoice:
    if isinstance(data, Dataset | DataLoader):
        source, _ = read_dataset(
            data, Normalisation(run.preprocessing.mean, run.preprocessing.std, run.preprocessing.bgr)
        )
        return DataChoice(source, split, skip_bad)
    return DataChoice(Path(data) if data else None, split, skip_bad)


def images_of(run: Run, data: Data | None, split: str | None, skip_bad: bool, usual_split: str) -> ImageSet:
    return open_images(run, data_choice(run, data, split, skip_bad), usual_split)


def listed(values: T | Sequence[T]) -> list[T]:
    """One value or several, as a flag that may be repeated takes them."""
    return [values] if isinstance(values, str | int) else list(values)


def path_or_none(given: str | Path | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def paths(given: str | Path | Sequence[str | Path]) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | Path) else given)]


def text_or_none(given: str | Path | None) -> str | None:
    return None if given is None else str(given)
