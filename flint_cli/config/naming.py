"""What `flint name` is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from flint_cli.support.errors import InputError

DEFAULT_NAMER = "google/siglip-base-patch16-224"


@dataclass(frozen=True)
class NameRequest:
    """The arguments of `flint name`, checked to ask for one thing at most. `edits` is --import, and `source` --from."""

    attribute: int | None = None
    text: str | None = None
    auto: bool = False
    accept: bool = False
    search: str | None = None
    namer: str | None = None
    vocabulary: Path | None = None
    edits: Path | None = None
    source: Path | None = None

    def __post_init__(self) -> None:
        tasks = {
            "a name": self.text is not None,
            "--auto" if self.auto else "--accept": self.auto or self.accept,
            "--search": self.search is not None,
            "--import": self.edits is not None,
            "--from": self.source is not None,
        }
        asked = [task for task, given in tasks.items() if given]
        if len(asked) > 1:
            raise InputError(f"Give {asked[0]} or {asked[1]}, not both. Use one command for each.")
        accepts_one = self.accept and not self.auto
        if (self.attribute is None) != (self.text is None) and not accepts_one:
            raise InputError("Give a number and a name, as in `flint name 7 watermark`, or neither.")
        if (self.namer is not None or self.vocabulary is not None) and not self.needs_namer:
            raise InputError("--namer and --vocabulary apply to --auto and --search. Add one of those.")

    @property
    def needs_namer(self) -> bool:
        return self.auto or self.search is not None

    @property
    def model(self) -> str:
        return DEFAULT_NAMER if self.namer is None else self.namer
