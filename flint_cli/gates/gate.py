"""A requirement as it is written, and its verdict on a value."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flint_cli.experiment import FEWEST_IMAGES, Estimate, images_needed
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.records import Record
from flint_cli.support.statistics import wilson_interval

OPERATORS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
PATTERN = re.compile(r"\s*(\w+)\s*(?:\[(.+)\])?\s*(>=|<=|==|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(%?)\s*")
MOST_NEEDED = 100


@dataclass(frozen=True)
class Measure:
    """What can be required. A share never passes 1. One that `takes_subject` may be narrowed, as in `accuracy[cat]`."""

    name: str
    is_share: bool = False
    takes_subject: bool = False


class GateResult(Record):
    """`value` rests on `images` images. `needs` is set where that is too few."""

    require: str
    value: float | None
    met: bool
    note: str
    interval: list[float] | None = None
    images: int | None = None
    needs: int | None = None

    def refused(self, note: str, needs: int | None = None) -> "GateResult":
        """Not met, whatever its value."""
        return self.model_copy(update={"met": False, "note": note, "needs": needs})

    def figure(self, value: float) -> str:
        return Gate.parse(self.require).figure(value)


@dataclass(frozen=True)
class Gate:
    text: str
    measure: str
    subject: str | None
    comparison: str
    limit: float
    declared: Measure | None = None

    @classmethod
    def parse(cls, text: str, measures: Sequence[Measure] | None = None) -> "Gate":
        """Without its `measures`, a gate can be named but must not be decided."""
        match = PATTERN.fullmatch(text)
        if not match:
            raise InputError(f"--require {text}: write it like 'fidelity>=0.98', in quotes so that the shell keeps it.")
        gate = cls(text.strip(), match[1], match[2], match[3], float(match[4]) / (100 if match[5] else 1))
        if measures is not None:
            known = {measure.name: measure for measure in measures}
            if gate.measure not in known:
                raise gate.unknown("measure", gate.measure, list(known))
            if gate.subject and not known[gate.measure].takes_subject:
                raise InputError(f"--require {gate.text}: {gate.measure} takes nothing in brackets.")
            gate = replace(gate, declared=known[gate.measure])
        if gate.is_share and abs(gate.limit) > 1:
            meant = "" if match[5] else f" Did you mean {match[4]}%?"
            raise InputError(f"--require {text}: {gate.measure} is never over 1, so this decides nothing.{meant}")
        return gate

    @property
    def is_share(self) -> bool:
        return self.declared is not None and self.declared.is_share

    @property
    def is_upper_limit(self) -> bool:
        return self.comparison.startswith("<") or (self.comparison == "==" and self.limit == 0)

    @property
    def needs(self) -> int:
        """Enough images that a single bad one need not decide it: 20 for at most 5%, and 50 for at least 98%."""
        if not self.is_share:
            return FEWEST_IMAGES
        margin = abs(self.limit) if self.is_upper_limit or self.limit < 0 else 1 - self.limit
        return min(max(math.ceil(round(1 / max(margin, 1e-6), 6)), FEWEST_IMAGES), MOST_NEEDED)

    def holds(self, value: float) -> bool:
        return OPERATORS[self.comparison](value, self.limit)

    def figure(self, value: float) -> str:
        """`value` to three significant figures. It gets more if it would cross the limit, or pass for a perfect 1."""
        decimals = sum(abs(value) < size for size in (100, 10, 1, 0.1, 0.01))
        while self.holds(shown := round(value, decimals)) != self.holds(value) or (shown == 1 and value < 1):
            decimals += 1
        return f"{float(shown):z,}".removesuffix(".0")

    def result(
        self, value: float | None, note: str = "", images: int | None = None, interval: list[float] | None = None
    ) -> GateResult:
        """The verdict on a value from so many `images`. None is for a value that needs none."""
        if value is None:
            return self.unmet(note or "no value", images)
        found = GateResult(
            require=self.text, value=value, met=self.holds(value), note=note, interval=interval, images=images
        )
        if images is None or images >= self.needs:
            return found
        note = "; ".join(filter(None, [note, f"too few images: it needs {self.needs}"]))
        return found.refused(note, self.needs)

    def bounded_result(self, found: Estimate, images: int, note: str) -> GateResult:
        """The verdict on an effect. An upper limit is met only if the interval's upper end is under it."""
        result = self.result(found.value, note, images, found.interval)
        if not self.is_upper_limit or not self.holds(found.value) or self.holds(found.high):
            return result
        needs = images_needed(found, images, self.limit)
        note += f"; it may be as high as {self.figure(found.high)}"
        if needs:
            note += f", and about {needs - images:,} more images would decide"
        return result.refused(note, needs)

    def share_result(self, value: float | None, images: int, note: str = "", groups: int | None = None) -> GateResult:
        """The verdict on a share of `images`. If they fall in fewer `groups`, those are what must be enough."""
        interval = wilson_interval(round(value * images), images, groups) if value is not None and images else None
        if not groups or groups >= images:
            return self.result(value, note, images, interval)
        note = "; ".join(filter(None, [note, f"counting {groups:,} groups for {images:,} images"]))
        return self.result(value, note, groups, interval)

    def unmet(self, note: str, images: int | None = None) -> GateResult:
        """The verdict where nothing was measured."""
        needs = self.needs if images is not None and images < self.needs else None
        note = f"{note}; it needs {needs} images" if needs else note
        return GateResult(require=self.text, value=None, met=False, note=note, images=images, needs=needs)

    def worst(self, results: Sequence[GateResult]) -> GateResult:
        direction = 1 if self.comparison.startswith(">") else -1
        return min(results, key=lambda result: (result.met, direction * (result.value or 0)))

    def unknown(self, what: str, name: str, known: Sequence[str]) -> InputError:
        return InputError(f"--require {self.text}: there is no {what} '{name}'. {suggestion(name, known)}")


def parse_gates(texts: Sequence[str], measures: Sequence[Measure]) -> list[Gate]:
    return [Gate.parse(text, measures) for text in texts]
