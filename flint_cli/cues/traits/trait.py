"""A trait that goes with a class, and what its counter-examples say."""

from typing import Literal

from flint_cli.cues.cue import Cue, Identity, Kind, in_words
from flint_cli.cues.traits.candidates import Source
from flint_cli.experiment import Measurement
from flint_cli.experiment.judge import TRAIT
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run
from flint_cli.support.files import Json


class Trait(Cue):
    """It is known by its `name`. The `side` of it that the class has is its name, its opposite, or a fit to the class.

    Its `counter_examples` are images of the `others` that have that side, or those of the class that lack it.
    The classifier gets the share `expected` of the clearest ones right. The traits named in `also` have the same cause,
    and it may be `mostly` one of them.
    """

    region: str = "trait"
    kind: Kind = "trait"
    name: str
    source: Source
    side: str
    correlation: float
    counter_examples: Literal["having", "lacking"] = "having"
    others: str
    expected: Figure | None = None
    also: list[str] = []
    mostly: str | None = None

    limits = TRAIT

    def identity(self) -> Identity:
        return Identity(class_name=self.class_name, kind="trait", cue=self.name)

    def identities(self) -> list[Identity]:
        names = filter(None, [self.name, self.mostly])
        return [Identity(class_name=self.class_name, kind="trait", cue=name) for name in names]

    def words(self, run: Run) -> str:
        if self.source == "words":
            return f"the trait {quoted(self.side)}"
        return f"{self.side} (mostly {self.mostly})" if self.mostly else self.side

    @property
    def described(self) -> tuple[str, str]:
        """The counter-examples, and the usual images that they are compared with."""
        side = f"{self.side} typical of {quoted(self.class_name)}"
        if self.source in ("words", "group"):
            side = quoted(self.side) if self.source == "words" else self.side
        if self.counter_examples == "lacking":
            return f"{quoted(self.class_name)} images without {side}", "with it"
        return f"{self.others} with {side}", "without it"

    def proof(self, found: Measurement) -> str:
        counter, usual = self.described
        return (
            f"{self._training} Of {found.images:,} held-out {counter}, the classifier "
            f"{'misses' if self.counter_examples == 'lacking' else f'calls {quoted(self.class_name)}'} "
            f"{rounded(found.turned)}, against {rounded(found.control)} of those {usual}. "
            f"Allowing for images that are merely hard, that is an effect of {in_words(found.effect)}."
        )

    def unmeasured_words(self) -> str:
        return f"{self._training} There are next to no held-out {self.described[0]}, which would tell the two apart."

    def explanation(self, run: Run) -> str:
        return f"It also shows as {', '.join(self.also)}." if self.also else ""

    def forecast(self, found: Measurement) -> str:
        if self.expected is None:
            return ""
        low, high = (round(100 * end) for end in self.expected.interval)
        return f"On {self.described[0]}, expect a recall of about {self.expected.value:.0%} ({low} to {high})."

    def own_keys(self) -> Json:
        keys = {"cue": self.name, "forecast": self.expected and self.expected.to_dict()}
        return keys | self.model_dump(include={"source", "side", "correlation", "counter_examples", "also", "mostly"})

    @property
    def _training(self) -> str:
        return f"In training it goes with {quoted(self.class_name)}, at a correlation of {self.correlation:.2f}."
