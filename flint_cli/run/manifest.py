"""run.json: what a run needs, beside its recipe and weights, to be opened anywhere."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from flint_cli.classifiers.scores import Scores
from flint_cli.classifiers.taps import Tap
from flint_cli.classifiers.tasks import TASKS
from flint_cli.config.paths import kind_of
from flint_cli.data.appearance import Appearance
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet
from flint_cli.run.format import FORMAT, MANIFEST, RECIPE
from flint_cli.support.files import Json, text_digest, value_digest
from flint_cli.support.user_code import code_digests

START_BYTES = 65536
TRANSFORM = "transform: "


class ModelRecord(BaseModel):
    """How to rebuild the predictor. `stages` and `outputs` shape the built-in ones.

    `notes` are those of the source's `Classifier`. `code` has a digest of each file of the model and the transform.
    """

    name: str
    stages: list[list[int]]
    outputs: int
    channels_last: bool
    scores: Scores
    starting_weights: str
    notes: Json = {}
    code: dict[str, str] = {}

    @property
    def runs_code(self) -> bool:
        """Whether rebuilding the predictor needs --trust-code."""
        return bool(self.code) or kind_of(self.name) == "file"

    def current_code(self, name: str, transform: str | None) -> dict[str, str]:
        """Digests of the files of the model `name` and of the `transform`. For those not at hand, the stored stand."""
        stored_transform = {file: digest for file, digest in self.code.items() if file.startswith(TRANSFORM)}
        stored_model = {file: digest for file, digest in self.code.items() if file not in stored_transform}
        model = code_digests(name) if kind_of(name) == "file" else {}
        return (model or stored_model) | (transform_code(transform) or stored_transform)

    def changed_files(self, code: dict[str, str]) -> list[str]:
        """Its files that are not among `code`, today's digests by name. A file may have moved."""
        return [name for name, digest in self.code.items() if digest not in code.values()]


class DataRecord(BaseModel):
    """Of the training `images`, the interpreter was `fitted` to so many. A budget chose from those `listed`.

    The `fingerprints` cover `whole_files`, or in an old run the start of each.
    """

    source: str
    fingerprints: dict[str, str]
    images: dict[str, int]
    held_out: bool
    appearance: Appearance
    fitted: int | None = None
    listed: dict[str, int] | None = None
    whole_files: bool = True

    def fingerprint_of(self, images: ImageSet) -> str:
        """That of `images`, by the rule that gave the `fingerprints`."""
        if self.whole_files or not images.samples.are_files:
            return images.fingerprint
        digest = hashlib.sha256(images.samples.labels.astype("<i8").tobytes())
        for path in images.samples.images[images.samples.rows]:
            with suppress(OSError), path.open("rb") as file:
                digest.update(file.read(START_BYTES) + str(path.stat().st_size).encode())
        return digest.hexdigest()[:32]


class Manifest(BaseModel):
    """`found` has the settings that were chosen by testing them on the images, by dotted key.

    `earlier_network` is the kind of attribute network in a run of format 3 or before, unless that is `dense`.
    """

    format: int = FORMAT
    mode: Literal["joint", "posthoc"]
    classes: list[str]
    preprocessing: Preprocessing
    model: ModelRecord
    taps: list[Tap]
    data: DataRecord
    versions: dict[str, str]
    found: Json = {}
    has_ledgers: bool = True
    earlier_network: Literal["maps", "class-maps", "evidence-maps"] | None = None

    def renewed(self) -> "Manifest":
        """A copy in today's format, for a new run that is made from this one."""
        data = self.data.model_copy(update={"whole_files": True}, deep=True)
        changes = {"format": FORMAT, "has_ledgers": True, "earlier_network": None, "data": data}
        return self.model_copy(update=changes, deep=True)

    @property
    def answers(self) -> list[str]:
        """The classes, and after them a word for none where a model may give none."""
        if TASKS[self.model.scores.task].has_one_answer:
            return self.classes
        return [*self.classes, "(nothing)" if "nothing" in self.classes else "nothing"]

    @property
    def has_small_images(self) -> bool:
        """Whether a pass of f is cheap enough for measures to sample many images."""
        return max(self.preprocessing.size) <= 64


def transform_code(name: str | None) -> dict[str, str]:
    return {TRANSFORM + file: digest for file, digest in code_digests(name).items()} if name else {}


def setup_digest(folder: Path, code: dict[str, str]) -> str:
    """What a run's results depend on, beside its weights and the images: its settings, and the user's `code`."""
    return value_digest([text_digest(folder / MANIFEST), text_digest(folder / RECIPE), sorted(code.values())])
