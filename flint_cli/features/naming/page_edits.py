"""Edits made on a page, which may be older than the run: none replaces what someone has changed since."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, StrictInt, model_validator

from flint_cli.cues import Identity
from flint_cli.run.names import Names
from flint_cli.run.remembered import read_page_state, update_page_state
from flint_cli.run.run import Run
from flint_cli.support.progress import log
from flint_cli.verdict import Entry, entry_on, read_review, set_decisions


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


def decision_text(decision: str | None, reason: str | None) -> str:
    return f"{decision}: {reason}" if decision else ""


def merge_edits(run: Run, edits: list[PageEdit], names: Names, review: Path) -> None:
    """The run remembers what each edit last asked for, so that the same one never takes effect twice."""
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
            log.warning(f"{_subject(edit)} was changed after your page was made. That stands, and your edit does not.")
        elif edit.field == "decision":
            decisions.append((edit.cue, edit.entry()))
        elif edit.field == "name":
            names.replace(edit.attribute, edit.now)
        else:
            unwanted ^= {edit.attribute}
    set_decisions(review, decisions)
    update_page_state(run, unwanted=sorted(unwanted), applied=state.applied | {edit.id: edit.now for edit in edits})


def _subject(edit: PageEdit) -> str:
    return f"The decision on '{edit.cue[0].class_name}'" if edit.cue else f"Attribute {edit.attribute}"
