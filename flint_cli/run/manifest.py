"""run.json: what a run needs, beside its recipe and weights, to be opened anywhere."""

from typing import Literal

from pydantic import BaseModel

from flint_cli.classifiers.scores import Scores
from flint_cli.classifiers.taps import Tap
from flint_cli.config.model_names import kind_of
from flint_cli.data.appearance import Appearance
from flint_cli.data.images import Preprocessing
from flint_cli.run.format import FORMAT
from flint_cli.support.files import Json


class ModelRecord(BaseModel):
    """How to rebuild the predictor. `stages` and `outputs` shape the built-in ones.

    `notes`, `code` and `bgr` are those of the source's `Classifier`.
    """

    name: str
    stages: list[list[int]]
    outputs: int
    channels_last: bool
    scores: Scores
    starting_weights: str
    notes: Json = {}
    code: dict[str, str] = {}
    bgr: bool = False

    @property
    def runs_code(self) -> bool:
        """Whether rebuilding the predictor needs --trust-code."""
        return bool(self.code) or kind_of(self.name) == "file"

    def changed_files(self, code: dict[str, str]) -> list[str]:
        """The files in `code`, digests by name, that are not as they were. A file may have moved."""
        return [name for name, digest in code.items() if self.code and digest not in self.code.values()]


class DataRecord(BaseModel):
    """Of the training `images`, the interpreter was `fitted` to so many. A budget chose from those `listed`."""

    source: str
    fingerprints: dict[str, str]
    images: dict[str, int]
    held_out: bool
    appearance: Appearance
    fitted: int | None = None
    listed: dict[str, int] | None = None


class Manifest(BaseModel):
    format: int = FORMAT
    mode: Literal["joint", "posthoc"]
    classes: list[str]
    preprocessing: Preprocessing
    model: ModelRecord
    taps: list[Tap]
    data: DataRecord
    versions: dict[str, str]

    @property
    def has_small_images(self) -> bool:
        """Whether a pass of f is cheap enough for measures to sample many images."""
        return max(self.preprocessing.size) <= 64
