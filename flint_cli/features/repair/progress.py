"""What an unfinished repair keeps, so that it can be resumed and is not mistaken for another."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import flat_settings
from flint_cli.config.repair import Tuning
from flint_cli.data.imageset import ImageSet
from flint_cli.features.fit import FREE_ON_RESUME
from flint_cli.features.repair.plan import Plan
from flint_cli.features.repair.request import Request
from flint_cli.run.format import MANIFEST, damaged
from flint_cli.run.repair import REPAIRED_WEIGHTS
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import read_text, write_text
from flint_cli.support.records import Record

# Hidden, since the folder is no run until the tuning ends.
PLAN = ".repair-plan.json"
TUNING = ".tuning.safetensors"


class Begun(Record):
    """What must stay the same. The fields' names are shown to the user."""

    run: str
    attributes: list[int]
    images: list[str]
    groups: str
    tuning: Tuning
    settings: str

    @classmethod
    def of(
        cls, request: Request, sets: list[ImageSet], groups: Mapping[str, str], tuning: Tuning, recipe: Recipe
    ) -> "Begun":
        return cls(
            run=request.run.weights_digest,
            attributes=sorted(request.attributes),
            images=[images.fingerprint for images in sets],
            groups=_digest(list(groups.values())),
            tuning=tuning,
            settings=_digest({key: value for key, value in flat_settings(recipe).items() if key not in FREE_ON_RESUME}),
        )


class _Stored(Record):
    begun: Begun
    plan: Plan


def begin(folder: Path, begun: Begun, plan: Plan) -> None:
    write_text(folder / PLAN, _Stored(begun=begun, plan=plan).model_dump_json())


def earlier_plan(folder: Path, begun: Begun, resume: bool) -> Plan | None:
    """The plan of the repair that `folder` holds, or None if no work has been done there."""
    if not any((folder / name).exists() for name in (MANIFEST, REPAIRED_WEIGHTS, TUNING)):
        return None
    if not (folder / PLAN).exists():
        raise InputError(f"{folder} holds a run that is not a repair. Choose another --out.")
    if not resume:
        raise InputError(f"{folder} holds an unfinished repair. Add --resume, or choose another --out.")
    try:
        stored = _Stored.model_validate_json(read_text(folder / PLAN))
    except ValueError:
        raise damaged(folder / PLAN) from None
    if changes := [f"the {name}" for name, value in begun if value != getattr(stored.begun, name)]:
        raise InputError(f"Cannot resume {folder}: {listing(changes)} changed. Undo that, or use another --out.")
    return stored.plan


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
