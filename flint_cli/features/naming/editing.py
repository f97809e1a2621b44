"""Naming attributes: by hand, by adopting suggestions, or from a file that the report page saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, StrictInt, ValidationError

from flint_cli.config.naming import NameRequest
from flint_cli.features.naming.page_edits import PageEdit, merge_edits
from flint_cli.run.format import NAMES
from flint_cli.run.names import Names, read_names
from flint_cli.run.remembered import read_page_state, remembered_review, update_page_state
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import file_stem, read_text
from flint_cli.verdict import Entry, review_path, set_decisions

LOCK = ".names.lock"
EDITS_EXAMPLE = '{"names": {"3": "sea"}, "unwanted": [3]}'


@dataclass(frozen=True, eq=False, repr=False)
class NameList:
    """`accepted` lists the attributes that just adopted a suggestion, and `unwanted` those that an import marked."""

    run: Run
    names: dict[int, str]
    gone: list[str]
    accepted: list[int] | None = field(default=None, kw_only=True)
    unwanted: list[int] | None = field(default=None, kw_only=True)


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
    with FileLock(run.path / LOCK):
        names = read_names(run.path / NAMES, run.attribute_count)
        yield names
        names.write(run.path / NAMES)
    run.names = names


def list_names(run: Run) -> NameList:
    return NameList(run, dict(sorted(run.names.by_attribute.items())), list(run.names.gone))


def edit_names(run: Run, request: NameRequest) -> NameList:
    """Do what needs no model: import, accept, name one attribute, or only list."""
    if request.edits:
        return import_names(run, request.edits.expanduser())
    if request.accept:
        return accept_suggestions(run, request.attribute)
    if request.attribute is not None and request.text is not None:
        set_name(run, request.attribute, request.text)
    return list_names(run)


def set_name(run: Run, attribute: int, text: str) -> None:
    """Name an attribute; empty text removes its name."""
    run.check_attribute(attribute)
    with editing_names(run) as names:
        names.replace(attribute, text)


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
    return replace(list_names(run), accepted=accepted)


def import_names(run: Run, path: Path) -> NameList:
    edits = parse_edits(read_text(path), str(path))
    return apply_edits(run, edits, str(path), review_path(run, remembered_review(run)))


def edits_file(run: Run) -> str:
    """The name under which the run's page saves its edits."""
    return f"names-{file_stem(run.path.resolve().name)}.json"


def apply_edits(run: Run, edits: Edits, origin: str, review: Path) -> NameList:
    """Apply all of the edits or none. Attributes that they do not list keep their names."""
    advice = "Give the run whose report made it with --run."
    if edits.run not in (None, run.weights_digest):
        raise InputError(f"{origin} was made on the page of another run than {run.path}. {advice}")
    for attribute in [*edits.names, *edits.unwanted, *(edit.attribute for edit in edits.edits)]:
        if not 0 <= attribute < run.attribute_count:
            raise InputError(
                f"{origin} has attribute {attribute}, and this run's are 0 to {run.attribute_count - 1}. {advice}"
            )
    with editing_names(run) as names:
        for attribute, text in edits.names.items():
            names.replace(attribute, text)
        set_decisions(review, [([entry], entry) for entry in edits.decisions])
        if edits.edits:
            merge_edits(run, edits.edits, names, review)
    if "unwanted" in edits.model_fields_set:
        update_page_state(run, unwanted=sorted(set(edits.unwanted)))
    is_marked = edits.unwanted or edits.edits
    return replace(list_names(run), unwanted=read_page_state(run).unwanted if is_marked else [])


def parse_edits(text: str | bytes, origin: str) -> Edits:
    advice = f"Take it from the report again, or write it as {EDITS_EXAMPLE}."
    try:
        edits = Edits.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{part}: " for part in fault["loc"][:3])
        raise InputError(f"{origin}: {place}{fault['msg']}. {advice}") from None
    if not edits.model_fields_set:
        raise InputError(f"{origin} has neither 'names' nor 'unwanted'. {advice}")
    return edits
