"""Naming attributes: by hand, by adopting suggestions, or with the edits made on the report page."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, StrictInt, ValidationError, model_validator

from flint_cli.config.naming import NameRequest
from flint_cli.cues import Identity
from flint_cli.output.base import Output, name_keys, write_rows
from flint_cli.run.format import NAMES
from flint_cli.run.names import Names, read_names
from flint_cli.run.remembered import read_page_state, remembered_review, update_page_state
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, read_text
from flint_cli.support.progress import log
from flint_cli.verdict import Entry, entry_on, read_review, review_path, set_decisions


class NameList(Output):
    """`accepted` lists the attributes that just adopted a suggestion, and `unwanted` those that an import marked."""

    def __init__(self, run: Run, accepted: list[int] | None = None, unwanted: list[int] | None = None):
        self.run = run
        self.names = dict(sorted(run.names.by_attribute.items()))
        self.gone = list(run.names.gone)
        self.accepted = accepted
        self.unwanted = unwanted
        self.__post_init__()

    def to_dict(self) -> Json:
        changes = {"accepted": self.accepted, "unwanted": self.unwanted}
        listed = {"run": str(self.run.path), "names": self.rows(), "gone": self.gone}
        return listed | {key: numbers for key, numbers in changes.items() if numbers is not None}

    def rows(self) -> list[Json]:
        return [name_keys(self.run, attribute) for attribute in self.names]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "names.csv", list(name_keys(self.run, 0)), self.rows())}


class PageEdit(BaseModel, extra="forbid"):
    """A `field` of an `attribute`, or of the `cue` with these identities, that `was` one text and is `now` another.

    A decision is written `accepted: REASON`, and no text stands for no name, no tick or no decision.
    """

    id: str
    field: Literal["name", "unwanted", "decision"]
    attribute: StrictInt = 0
    cue: list[Identity] = []
    was: str
    now: str

    @model_validator(mode="after")
    def _is_whole(self) -> "PageEdit":
        if self.field == "decision":
            if not self.cue:
                raise ValueError("a decision needs its cue")
            self.entry()
        return self

    def entry(self) -> Entry | None:
        decision, _, reason = self.now.partition(": ")
        fields = dict(self.cue[0]) | {"decision": decision, "reason": reason}
        return Entry.model_validate(fields) if decision else None


class Edits(BaseModel, extra="forbid"):
    """The `edits` come from the page of the `run` whose weights have that digest. The rest hold whatever it has."""

    run: str | None = None
    names: dict[int, str] = {}
    unwanted: list[StrictInt] = []
    decisions: list[Entry] = []
    edits: list[PageEdit] = []


@contextmanager
def editing_names(run: Run) -> Iterator[Names]:
    """The run's names as they are now, to change. They are stored when the context ends, and other editors wait."""
    with FileLock(run.path / ".names.lock"):
        names = read_names(run.path / NAMES, run.attribute_count)
        yield names
        names.write(run.path / NAMES)
    run.names = names


def edit_names(run: Run, request: NameRequest) -> NameList:
    """Do what needs no model: import, accept, name one attribute, or only list."""
    if request.edits:
        path = request.edits.expanduser()
        return apply_edits(run, read_text(path), str(path), review_path(run, remembered_review(run)))
    if request.accept:
        return accept_suggestions(run, request.attribute)
    if request.attribute is not None and request.text is not None:
        run.check_attribute(request.attribute)
        with editing_names(run) as names:
            names.replace(request.attribute, request.text)
    return NameList(run)


def accept_suggestions(run: Run, attribute: int | None = None) -> NameList:
    """Adopt the stored suggestion of one attribute, or of each. An attribute that has a name keeps it."""
    if not run.suggestions:
        raise InputError(f"{run.path} has no suggestions to accept. Make them with: flint name --auto")
    if attribute is not None:
        run.check_attribute(attribute)
        if not run.suggestions.get(attribute):
            raise InputError(f"Attribute {attribute} is unclear. Name it yourself: flint name {attribute} TEXT")
    accepted = []
    with editing_names(run) as names:
        for number in range(run.attribute_count) if attribute is None else [attribute]:
            suggested = run.suggestions.get(number)
            if suggested and not names.get(number):
                names.replace(number, suggested)
                accepted.append(number)
    return NameList(run, accepted=accepted)


def apply_edits(run: Run, text: str | bytes, origin: str, review: Path) -> NameList:
    """Apply all of the edits or none. Attributes that they do not list keep their names."""
    edits = _parsed(text, origin)
    advice = "Give the run whose report made it with --run."
    if edits.run not in (None, run.weights_digest):
        raise InputError(f"{origin} was made on the page of another run than {run.path}. {advice}")
    for attribute in [*edits.names, *edits.unwanted, *(edit.attribute for edit in edits.edits)]:
        if not 0 <= attribute < run.attribute_count:
            raise InputError(
                f"{origin} has attribute {attribute}, and this run's are 0 to {run.attribute_count - 1}. {advice}"
            )
    with editing_names(run) as names:
        for attribute, name in edits.names.items():
            names.replace(attribute, name)
        set_decisions(review, [([entry], entry) for entry in edits.decisions])
        if edits.edits:
            _merge(run, edits.edits, names, review)
    if "unwanted" in edits.model_fields_set:
        update_page_state(run, unwanted=sorted(set(edits.unwanted)))
    is_marked = edits.unwanted or edits.edits
    return NameList(run, unwanted=read_page_state(run).unwanted if is_marked else [])


def _parsed(text: str | bytes, origin: str) -> Edits:
    advice = 'Take it from the report again, or write it as {"names": {"3": "sea"}, "unwanted": [3]}.'
    try:
        edits = Edits.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{part}: " for part in fault["loc"][:3])
        raise InputError(f"{origin}: {place}{fault['msg']}. {advice}") from None
    if not edits.model_fields_set:
        raise InputError(f"{origin} has neither 'names' nor 'unwanted'. {advice}")
    return edits


def decision_text(decision: str | None, reason: str | None) -> str:
    return f"{decision}: {reason}" if decision else ""


def _merge(run: Run, edits: list[PageEdit], names: Names, review: Path) -> None:
    """A page may be older than the run, so no edit replaces what someone has changed since.

    The run remembers what each edit last asked for, so that the same one never takes effect twice.
    """
    state = read_page_state(run)
    entries = read_review(review) if review.exists() else []
    unwanted = set(state.unwanted)
    decisions = []

    def current(edit: PageEdit) -> str:
        if edit.field == "decision":
            entry = entry_on(entries, edit.cue)
            return decision_text(entry.decision, entry.reason) if entry else ""
        return (names.get(edit.attribute) or "") if edit.field == "name" else "yes" * (edit.attribute in unwanted)

    for edit in edits:
        known = state.applied.get(edit.id, edit.was)
        if edit.now in (known, current(edit)):
            continue
        if current(edit) != known:
            subject = f"The decision on '{edit.cue[0].class_name}'" if edit.cue else f"Attribute {edit.attribute}"
            log.warning(f"{subject} was changed after your page was made. That stands, and your edit does not.")
        elif edit.field == "decision":
            decisions.append((edit.cue, edit.entry()))
        elif edit.field == "name":
            names.replace(edit.attribute, edit.now)
        else:
            unwanted ^= {edit.attribute}
    set_decisions(review, decisions)
    update_page_state(run, unwanted=sorted(unwanted), applied=state.applied | {edit.id: edit.now for edit in edits})
