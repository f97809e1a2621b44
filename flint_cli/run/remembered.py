"""What one command leaves in the run for the next: the state of its page, and the labels that may be wrong."""

from pathlib import Path
from typing import Literal

from filelock import FileLock

from flint_cli.run.cache import Cache
from flint_cli.run.format import PAGE, read_record
from flint_cli.run.privacy import found_path
from flint_cli.run.run import Run
from flint_cli.support.files import write_json
from flint_cli.support.records import Record


class PageState(Record):
    """The latest check's requirements, `--review` file and `data` fingerprint, and the `unwanted` attributes.

    `field` and `labels` are its `--field` and `--labels`. `applied` has what each edit from a page last asked for.
    """

    require: list[str] = []
    review: str | None = None
    data: str | None = None
    field: str | None = None
    labels: str | None = None
    unwanted: list[int] = []
    applied: dict[str, str] = {}


def read_page_state(run: Run) -> PageState:
    return read_record(run.path / PAGE, PageState) if (run.path / PAGE).exists() else PageState()


def remembered_review(run: Run) -> Path | None:
    """The file of decisions that the latest check or review was given, if it is still there."""
    path = read_page_state(run).review
    return found_path(run, path) if path and found_path(run, path).exists() else None


def update_page_state(run: Run, **changes: object) -> None:
    path = run.path / PAGE
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        write_json(path, read_page_state(run).model_copy(update=changes).to_dict())


class Suspect(Record):
    """The image at `index` of a split. Its `score` is the chance that its label is wrong."""

    image: str
    split: str
    index: int
    label: str
    suggested: str
    score: float
    probable: bool


class Suspects(Record):
    """Of so many `images`, likeliest first. The head has this balanced `accuracy` on the `features` of that name.

    `unmeasured` says why no label could be judged, if none could. The `unjudged` classes have too few images.
    """

    suspects: list[Suspect] = []
    images: int
    features: str
    accuracy: float | None = None
    unmeasured: str | None = None
    unjudged: list[str] = []


def remember_suspects(run: Run, found: Suspects, by: Literal["labels", "check"]) -> None:
    """Of the run's own images."""
    Cache(run, f"suspects-{by}").write(found)


def remembered_suspects(run: Run, by: Literal["labels", "check"]) -> Suspects | None:
    entry = Cache(run, f"suspects-{by}").latest(Suspects)
    return entry.record if entry else None


def stored_suspects(run: Run) -> list[Suspect]:
    """Those of `flint labels`, or else of a check, which judges fewer images. There are none until one has looked."""
    found = remembered_suspects(run, "labels") or remembered_suspects(run, "check")
    return found.suspects if found else []
