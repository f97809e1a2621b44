"""What an unfinished repair keeps, so that it can be resumed and is not mistaken for another."""

from pathlib import Path

from flint_cli.config.paths import Convert, anchored_at, is_box, relative_to
from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import flat_settings
from flint_cli.config.repair import Tuning
from flint_cli.data.annotations import BESIDE
from flint_cli.data.imageset import ImageSet
from flint_cli.features.fit import FREE_ON_RESUME
from flint_cli.features.repair.grouping import Known
from flint_cli.features.repair.plan import Plan
from flint_cli.features.repair.request import Request
from flint_cli.run.format import MANIFEST, REPAIR_PLAN, REPAIR_TUNING, REPAIRED_WEIGHTS, damaged
from flint_cli.run.repair import Candidate
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import read_text, value_digest, write_text
from flint_cli.support.records import Record


class Begun(Record):
    """What must stay the same. The fields' names are shown to the user."""

    run: str
    attributes: list[int]
    images: list[str]
    groups: str
    factors: str = value_digest({})
    tuning: Tuning
    settings: str

    @classmethod
    def of(cls, request: Request, sets: list[ImageSet], known: Known, tuning: Tuning, recipe: Recipe) -> "Begun":
        return cls(
            run=request.run.weights_digest,
            attributes=sorted(request.attributes),
            images=[images.fingerprint for images in sets],
            groups=value_digest(list(known.groups.values())),
            factors=value_digest({name: list(values.values()) for name, values in known.factors.items()}),
            tuning=tuning,
            settings=value_digest(
                {key: value for key, value in flat_settings(recipe).items() if key not in FREE_ON_RESUME}
            ),
        )


class _Stored(Record):
    begun: Begun
    plan: Plan
    candidate: Candidate | None = None


def begin(folder: Path, begun: Begun, plan: Plan, is_private: bool) -> None:
    plan = _with_subject(plan, relative_to(folder)) if is_private else plan
    candidate = chosen_candidate(folder) if (folder / REPAIRED_WEIGHTS).exists() else None
    write_text(folder / REPAIR_PLAN, _Stored(begun=begun, plan=plan, candidate=candidate).model_dump_json())


def note_candidate(folder: Path, candidate: Candidate) -> None:
    write_text(folder / REPAIR_PLAN, _read(folder).model_copy(update={"candidate": candidate}).model_dump_json())


def chosen_candidate(folder: Path) -> Candidate | None:
    return _read(folder).candidate


def earlier_plan(folder: Path, begun: Begun, resume: bool) -> Plan | None:
    """The plan of the repair that `folder` holds, or None if no work has been done there."""
    if not any((folder / name).exists() for name in (MANIFEST, REPAIRED_WEIGHTS, REPAIR_TUNING)):
        return None
    if not (folder / REPAIR_PLAN).exists():
        raise InputError(f"{folder} holds a run that is not a repair. Choose another --out.")
    if not resume:
        raise InputError(f"{folder} holds an unfinished repair. Add --resume, or choose another --out.")
    stored = _read(folder)
    if changes := [f"the {name}" for name, value in begun if value != getattr(stored.begun, name)]:
        raise InputError(f"Cannot resume {folder}: {listing(changes)} changed. Undo that, or use another --out.")
    return _with_subject(stored.plan, anchored_at(folder))


def _read(folder: Path) -> _Stored:
    try:
        return _Stored.model_validate_json(read_text(folder / REPAIR_PLAN))
    except ValueError:
        raise damaged(folder / REPAIR_PLAN) from None


def _with_subject(plan: Plan, convert: Convert) -> Plan:
    is_path = plan.subject and not is_box(plan.subject) and plan.subject != BESIDE
    return plan.model_copy(update={"subject": convert(plan.subject)}) if plan.subject and is_path else plan
