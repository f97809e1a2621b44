"""A finding is a cue with what was measured of it. A doubt is any other reason not to give the all-clear."""

from typing import Literal

from flint_cli.cues import AnyCue, Kind
from flint_cli.experiment import Measurement
from flint_cli.experiment.judge import Ruling, judge
from flint_cli.output.base import names_of
from flint_cli.run.run import Run
from flint_cli.support.files import Json
from flint_cli.support.records import Record

LeftOut = Literal["cap", "time"]
Decision = Literal["accepted", "rejected"]
# The kinds of cue that are a fault to rely on.
FAULTS: tuple[Kind, ...] = ("mark", "context", "trait")
# Every finding's JSON has these, though only some kinds of cue fill them.
OWN_KEYS: Json = {"look": None, "other": None, "parts": [], "unexplained": None}


class Sources(Record):
    """The `split` of most donors and that of most `hosts`, and how much of the class has the cue."""

    split: str = "train"
    hosts: str = "test"
    share: float | None = None
    train_share: float | None = None


class Finding(Record):
    """Nothing is `found` if it was `left_out`, or the images `available` were too few. Pictures go by its `number`."""

    cue: AnyCue
    found: Measurement | None = None
    available: int = 0
    sources: Sources = Sources()
    left_out: LeftOut | None = None
    decision: Decision | None = None
    reason: str | None = None
    number: int = 0

    @property
    def ruling(self) -> Ruling | None:
        return judge(self.found, self.cue.limits) if self.found else None

    @property
    def proven(self) -> bool:
        return self.ruling == "proven"

    @property
    def is_reviewable(self) -> bool:
        """Whether a person may accept or confirm it. A trait that could not be measured is a question for them."""
        return self.cue.is_suspect and self.ruling != "cleared" and (self.found is not None or self.kind == "trait")

    @property
    def is_shortcut(self) -> bool:
        if self.decision:
            return self.decision == "rejected" and self.is_reviewable
        return self.proven and self.kind in FAULTS

    @property
    def class_name(self) -> str:
        return self.cue.class_name

    @property
    def kind(self) -> Kind:
        return self.cue.kind

    @property
    def attributes(self) -> list[int]:
        return self.cue.attributes

    @property
    def images(self) -> int:
        return self.found.images if self.found else self.available

    @property
    def effect(self) -> float | None:
        return self.found.effect.value if self.found else None

    @property
    def shift(self) -> float | None:
        return self.found.shift.value if self.found and self.found.shift else None

    @property
    def size(self) -> float:
        return (self.effect or 0) + (self.shift or 0)

    @property
    def standing(self) -> str:
        """What it comes to, in a word or three."""
        if self.is_shortcut:
            return "shortcut"
        if self.is_reviewable:
            return self.decision or ("may be the subject" if self.kind == "unknown" else "undecided")
        if self.found is None:
            return "left out" if self.left_out else "not measured"
        return "under the limits" if self.cue.is_suspect else "no fault" if self.proven else "no effect proven"

    def title(self, run: Run) -> str:
        return f"{self.class_name} {'relies' if self.proven else 'may rely'} on {self.cue.words(run)}"

    def proof(self) -> str:
        return self.cue.proof(self.found) if self.found else self.cue.unmeasured_words()

    def forecast(self) -> str:
        return self.cue.forecast(self.found) if self.found else ""

    def described(self, run: Run) -> Json:
        return self.to_dict() | names_of(run, self.attributes) | {"words": self.cue.words(run)}

    def to_dict(self) -> Json:
        """docs/reference.md defines each key."""
        found = self.found
        keys = {"class": self.class_name, "attributes": self.attributes, "kind": self.kind, "region": self.cue.region}
        figures: Json = {key: getattr(found, key, None) for key in ("turned", "control", "area", "hidden_shift")}
        for key, interval in (("effect", "interval"), ("shift", "shift_interval"), ("lost", "lost_interval")):
            estimate = getattr(found, key, None)
            figures |= {key: estimate and estimate.value, interval: estimate and estimate.interval}
        figures["images"] = self.images
        state = {"proven": self.proven, "left_out": self.left_out, "decision": self.decision, "reason": self.reason}
        return keys | figures | self.sources.to_dict() | OWN_KEYS | self.cue.own_keys() | state

    def __getattr__(self, name: str) -> object:
        """Each key of its JSON is a field too."""
        if not name.startswith("_") and name in (keys := self.to_dict()):
            return keys[name]
        raise AttributeError(f"A finding has no '{name}'.")


class Doubt(Record):
    """Any `flags` are those of `flint check` that take the `step`. It fails gates on findings of these `kinds`."""

    cause: str
    problem: str
    step: str
    flags: list[str] = []
    kinds: list[str] = list(FAULTS)


def worst_first(findings: list[Finding]) -> list[Finding]:
    """Shortcuts, then other suspects that were proven, then subjects, then what was not proven."""

    def gravity(one: Finding) -> tuple[float, ...]:
        return one.is_shortcut, one.proven, one.cue.is_suspect, one.is_reviewable, not one.cue.is_crude, one.size

    return sorted(findings, key=gravity, reverse=True)
