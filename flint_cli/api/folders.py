"""What training and repair share: one folder for all of torchrun's processes, and one result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from flint_cli.run.folders import folder_for_training
from flint_cli.support.distributed import from_rank_zero, rank

T = TypeVar("T")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped work that can be resumed in `folder`."""

    def __init__(self, folder: Path):
        super().__init__(f"The unfinished run is in {folder}.")
        self.folder = folder


class NotRankZero(Exception):
    """This process has done its share of the work, and rank zero has the result."""


@contextmanager
def new_run_folder(out: str | Path | None, label: str, resume: bool) -> Iterator[Path]:
    """Rank zero chooses, or each process would make a folder of its own."""
    given = Path(out) if out else None
    folder = from_rank_zero(folder_for_training(given, label, resume) if rank() == 0 else Path())
    try:
        yield folder
    except KeyboardInterrupt as interrupt:
        raise Interrupted(folder) from interrupt


def rank_zero_result(result: T | None) -> T:
    if result is None:
        raise NotRankZero("Only rank zero gets the result. Under torchrun, use the command line.")
    return result
