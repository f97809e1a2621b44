"""run.json: what a run needs, beside its recipe and weights, to be opened anywhere."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from flint_cli.data.appearance import Appearance
from flint_cli.data.images import Preprocessing
from flint_cli.errors import InputError
from flint_cli.files import read_text
from flint_cli.models.scores import Scores
from flint_cli.models.taps import Tap

FORMAT = 1


class ModelRecord(BaseModel):
    """How to rebuild the predictor. `stages` and `outputs` shape the built-in ones."""

    name: str
    stages: list[list[int]]
    outputs: int
    channels_last: bool
    scores: Scores
    starting_weights: str


class DataRecord(BaseModel):
    source: str
    fingerprints: dict[str, str]
    images: dict[str, int]
    held_out: bool
    appearance: Appearance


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


def read_manifest(path: Path) -> Manifest:
    try:
        content = json.loads(read_text(path))
        if content["format"] > FORMAT:
            raise InputError(
                f"{path.parent} has run format {content['format']}, newer than this flint's {FORMAT}. Upgrade flint."
            )
        return Manifest.model_validate(content)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Restore it from a copy, or train again.") from None
