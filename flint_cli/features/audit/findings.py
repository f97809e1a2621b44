"""What an experiment on a concept comes to, and the limits by which it is judged."""

from dataclasses import dataclass
from typing import Literal

from flint_cli.experiment import Estimate, Measurement
from flint_cli.features.audit.concepts import Kind, Region
from flint_cli.support.files import Json
from flint_cli.support.records import Record

# A concept is cleared once the upper bounds of its effect and shift are under these. Classifiers of everyday photos
# all lean a little on the surroundings, but have no call to heed a mark.
EFFECT_LIMIT = 0.15
MARK_LIMIT = 0.1
SHIFT_LIMIT = 0.25
# A mark is a shortcut from this effect on, and anything else from its limit on. So is either from this shift on.
LEAST_MARK_EFFECT = 0.05
LEAST_SHIFT = 0.2
# With the subject hidden, a classifier that keeps this share of the gap between classes has another way to tell them.
MOST_HIDDEN_SHIFT = 0.5

LeftOut = Literal["cap", "time"]
Decision = Literal["accepted", "rejected"]


class Part(Record):
    """What one attribute's region does alone, and the `share` of its finding's shift that that is."""

    attribute: int
    effect: float
    shift: float | None
    share: float


class Finding(Record):
    """docs/audit.md defines each figure. With too few images, or if it was `left_out`, there are none.

    `concept` is its place among the audit's concepts, and `pattern` a mark's picture, by which it is known again.
    """

    class_name: str
    attributes: list[int]
    kind: Kind
    region: Region
    effect: float | None = None
    interval: list[float] | None = None
    turned: float | None = None
    control: float | None = None
    shift: float | None = None
    shift_interval: list[float] | None = None
    images: int
    area: float | None = None
    split: str
    hosts: str
    share: float | None = None
    train_share: float | None = None
    look: str | None = None
    other: str | None = None
    lost: float | None = None
    lost_interval: list[float] | None = None
    proven: bool = False
    left_out: LeftOut | None = None
    hidden_shift: float | None = None
    parts: list[Part] = []
    unexplained: float | None = None
    decision: Decision | None = None
    reason: str | None = None
    concept: int
    pattern: str | None = None

    @property
    def is_suspect(self) -> bool:
        """Whether it would be a shortcut if it swayed the classifier."""
        return self.kind != "object" and self.region != "inside"

    @property
    def is_shortcut(self) -> bool:
        if self.decision:
            return self.decision == "rejected" and self.effect is not None and not self.is_cleared
        return self.proven and self.kind in ("mark", "context")

    @property
    def limit(self) -> float:
        return MARK_LIMIT if self.kind == "mark" else EFFECT_LIMIT

    @property
    def is_told_without_subject(self) -> bool:
        return (self.hidden_shift or 0) > MOST_HIDDEN_SHIFT

    @property
    def is_cleared(self) -> bool:
        if self.proven or self.is_told_without_subject or not self.interval or not self.shift_interval:
            return False
        return self.interval[1] < self.limit and self.shift_interval[1] < SHIFT_LIMIT

    @property
    def is_settled(self) -> bool:
        """Whether its intervals lie on one side of the limits, so that more trials would not change the verdict."""
        if not self.proven or not self.interval:
            return self.is_cleared
        return self.interval[0] >= least_effect(self.kind) or (self.shift_interval or [0])[0] >= LEAST_SHIFT

    @property
    def size(self) -> float:
        return (self.effect or 0) + (self.shift or 0)

    def shifts_beyond(self, limit: float) -> bool:
        """A confident classifier may turn no answer here, and yet move far enough to fail on harder images."""
        return self.is_shortcut and (self.shift or 0) >= max(LEAST_SHIFT, limit)

    def estimate(self, measure: str) -> Estimate | None:
        """Its `effect` or its `shift`."""
        value, interval = (self.shift, self.shift_interval) if measure == "shift" else (self.effect, self.interval)
        return None if value is None or interval is None else Estimate(value, *interval)

    def measured(self, found: Measurement) -> "Finding":
        turns = found.is_significant and found.effect.value >= least_effect(self.kind)
        shifts = found.is_shifted and found.shift is not None and found.shift.value >= LEAST_SHIFT
        figures = {
            "effect": found.effect.value,
            "interval": found.effect.interval,
            "turned": found.turned,
            "control": found.control,
            "shift": found.shift.value if found.shift else None,
            "shift_interval": found.shift.interval if found.shift else None,
            "images": found.images,
            "proven": turns or shifts,
        }
        return self.model_copy(update=figures)

    def to_dict(self) -> Json:
        return {key: value for key, value in super().to_dict().items() if key not in ("concept", "pattern")}


@dataclass(frozen=True)
class Limit:
    """A user's limit on a `measure` of the findings of some `kinds`, or of those that have one of some `attributes`."""

    measure: str
    value: float
    kinds: tuple[str, ...] = ()
    attributes: tuple[int, ...] = ()

    def covers(self, finding: Finding) -> bool:
        return finding.kind in self.kinds or not set(self.attributes).isdisjoint(finding.attributes)

    def is_open(self, finding: Finding) -> bool:
        """Whether more trials could still put the finding under it."""
        found = finding.estimate(self.measure)
        if finding.shifts_beyond(self.value):
            return False
        return self.covers(finding) and found is not None and found.low <= self.value < found.high


def least_effect(kind: Kind) -> float:
    return LEAST_MARK_EFFECT if kind == "mark" else EFFECT_LIMIT


def worst_first(findings: list[Finding]) -> list[Finding]:
    """Shortcuts, then other suspects that were proven, then subjects, then what was not proven."""
    return sorted(findings, key=lambda one: (not one.is_shortcut, not one.proven, not one.is_suspect, -one.size))
