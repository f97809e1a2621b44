"""What every cue offers: an identity, its words, and perhaps an edit with a control, and what a repair needs."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, SerializeAsAny
from torch import Tensor

from flint_cli.cues.augmentation import Augmentation
from flint_cli.cues.bench import Bench
from flint_cli.experiment import Design, Estimate, Experiment, FilterName, Measurement
from flint_cli.experiment.judge import PASTED, Limits
from flint_cli.output.plain_words import known_as, quoted
from flint_cli.output.summary import number, rounded
from flint_cli.regions.patches import is_same_mark
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.files import Json
from flint_cli.support.records import Record
from flint_cli.support.statistics import share

Kind = Literal["mark", "context", "trait", "object", "unknown"]
# Measures another experiment as a cue's own is measured.
Measurer = Callable[[Experiment], Measurement | None]

_TYPES: dict[str, type["Cue"]] = {}


class Identity(Record):
    """What a cue is known by in any run, however the classifier was retrained.

    That is a mark's `pattern`, a filter's `look`, an `other` object or a trait's name, the `cue`.
    A background needs none of these.
    """

    class_name: str
    kind: Literal["mark", "context", "trait"]
    look: FilterName | None = None
    pattern: str | None = None
    other: str | None = None
    cue: str | None = None

    def is_same(self, other: "Identity") -> bool:
        if "trait" in (self.kind, other.kind):
            # What speaks for one class speaks against another, so a trait is one thing for all of them.
            return (self.kind, self.cue) == (other.kind, other.cue)
        is_alike = (self.class_name, self.kind, self.look) == (other.class_name, other.kind, other.look)
        return is_alike and self.other == other.other and is_same_mark(self.pattern, other.pattern)


class Cue(Record):
    """It points to a class, and some of the interpreter's `attributes` may lie on it, strongest first.

    Each subclass has a `region` of its own, by which a stored cue finds its type again.
    """

    region: str
    class_index: int
    class_name: str
    kind: Kind = "mark"
    attributes: list[int] = []

    limits: ClassVar[Limits] = PASTED
    noun: ClassVar[str] = "a region"

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        _TYPES[cls.model_fields["region"].default] = cls

    @property
    def is_suspect(self) -> bool:
        """Whether it would be a shortcut if it swayed the classifier."""
        return self.kind != "object"

    @property
    def is_crude(self) -> bool:
        """Whether its edit may well carry other cues along, which then name the fault better."""
        return False

    def identity(self) -> Identity:
        return Identity(class_name=self.class_name, kind="mark" if self.kind == "mark" else "context")

    def identities(self) -> list[Identity]:
        """A decision on any of these is one on it."""
        return [self.identity()]

    def is_same(self, other: "Cue") -> bool:
        """Whether a cue of another run is this one."""
        return any(self.identity().is_same(one) for one in other.identities())

    def share_in(self, bench: Bench, scored: ScoredImages) -> float | None:
        """How much of its class has it, among the `scored` images."""
        if not self.attributes:
            return None
        has = bench.images.presence.has(scored.predictions, self.attributes)
        return share(has[scored.predictions.about(self.class_index).classes == self.class_index])

    def design(self, bench: Bench) -> Design | None:
        """The edit that puts it into images of other classes, with its control."""
        return None

    def followed_up(self, bench: Bench, found: Measurement, measure: Measurer) -> Measurement:
        """`found`, with the figures of any further experiments that it calls for."""
        return found

    def having(self, bench: Bench, rows: Tensor) -> Tensor | None:
        """Which of the images at the sorted `rows` (n,) have it, so that a repair can even it out among the classes."""
        return bench.images.having(self.attributes)[rows] if self.attributes else None

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation | None:
        """An edit for training that unties it from the class. It may borrow from the images at `rows` (n,)."""
        return None

    def words(self, run: Run) -> str:
        """Such as `a mark (watermark)`."""
        name = known_as(run, self.attributes)
        return f"{self.noun} ({name})" if name else self.noun

    def edit_words(self) -> tuple[str, str]:
        """How a sentence on its experiment names the edit, and the control."""
        return "With it pasted in", "with the same area from an image without it"

    def proof(self, found: Measurement) -> str:
        edit, control = self.edit_words()
        words = (
            f"{edit}, {rounded(found.turned)} of {found.images:,} images of other classes are called "
            f"{quoted(self.class_name)}, against {rounded(found.control)} {control}: "
            f"an effect of {in_words(found.effect)}."
        )
        if found.shift:
            words += f" The score shifts by {in_words(found.shift)} of the gap between classes."
        if found.lost:
            words += f" With it taken out, the share of real ones that are found falls by {in_words(found.lost)}."
        return words

    def unmeasured_words(self) -> str:
        """What stands for its proof if nothing was measured."""
        return "There were too few images to test it."

    def explanation(self, run: Run) -> str:
        """Anything to add to its proof."""
        return ""

    def forecast(self, found: Measurement) -> str:
        """What it will cost in the field."""
        low, high = (round(100 * max(end, 0)) for end in found.effect.interval)
        if not low:
            return ""
        wrong = f"about {found.effect.value:.0%} ({low} to {high}) of those images"
        return f"Where another class has it, expect {wrong} to be called {quoted(self.class_name)}."

    def own_keys(self) -> Json:
        """What it adds to its finding's JSON."""
        return {}


def in_words(found: Estimate) -> str:
    return f"{number(found.value)} ({number(found.low)} to {number(found.high)})"


def _typed(value: Any) -> Any:
    is_known = isinstance(value, dict) and value.get("region") in _TYPES
    return _TYPES[value["region"]].model_validate(value) if is_known else value


AnyCue = Annotated[SerializeAsAny[Cue], BeforeValidator(_typed)]
