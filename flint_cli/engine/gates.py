"""Requirements on measures, such as `fidelity[cat]>=0.98`."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from flint_cli.engine.pairs import Pair
from flint_cli.run.measures import Measures
from flint_cli.run.names import Names
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.records import Record

OPERATORS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
PATTERN = re.compile(r"\s*(\w+)\s*(?:\[(.+)\])?\s*(>=|<=|==|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(%?)\s*")
AUDIT_MEASURES = ("share", "drop", "drop_random", "flip", "relevance", "area", "strength")


class GateResult(Record):
    require: str
    value: float | None
    met: bool
    note: str


@dataclass(frozen=True)
class Gate:
    text: str
    measure: str
    subject: str | None
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        match = PATTERN.fullmatch(text)
        if not match:
            raise InputError(f"--require {text}: write it like 'fidelity>=0.98', in quotes so that the shell keeps it.")
        return cls(text.strip(), match[1], match[2], match[3], float(match[4]) / (100 if match[5] else 1))

    def result(self, value: float | None, note: str = "") -> GateResult:
        met = value is not None and OPERATORS[self.comparison](value, self.limit)
        return GateResult(require=self.text, value=value, met=met, note="no value" if value is None else note)

    def unknown(self, what: str, name: str, known: Sequence[str]) -> InputError:
        return InputError(f"--require {self.text}: there is no {what} '{name}'. {suggestion(name, known)}")


def check_measures(gate: Gate, measures: Measures) -> GateResult:
    metrics = measures.to_dict()
    values = metrics
    what = "measure"
    if gate.subject is not None:
        if gate.subject not in metrics["per_class"]:
            raise gate.unknown("class", gate.subject, list(metrics["per_class"]))
        values = metrics["per_class"][gate.subject]
        what = "per-class measure"
    known = [
        key for key, value in values.items() if isinstance(value, int | float | None) and key != "training_seconds"
    ]
    if gate.measure not in known:
        raise gate.unknown(what, gate.measure, known)
    return gate.result(values[gate.measure])


def check_audit(gate: Gate, pairs: list[Pair], names: Names, attributes: int) -> GateResult:
    """The gate must hold in every class on which its attribute fires; the value is the worst of them."""
    if gate.measure not in AUDIT_MEASURES:
        raise gate.unknown("audit measure", gate.measure, AUDIT_MEASURES)
    if gate.subject is not None:
        chosen = names.find(gate.subject)
        if not chosen and gate.subject in names.gone:
            return GateResult(require=gate.text, value=None, met=True, note="gone")
        if not chosen and gate.subject.isdecimal() and int(gate.subject) < attributes:
            chosen = [int(gate.subject)]
        if not chosen:
            raise gate.unknown("attribute named", gate.subject, [*names.by_attribute.values(), *names.gone])
        pairs = [pair for pair in pairs if pair.attribute in chosen]
    if not pairs:
        return GateResult(
            require=gate.text,
            value=None,
            met=False,
            note="it fires too rarely on these images; audit --data that shows it",
        )
    results = [gate.result(getattr(pair, gate.measure), f"#{pair.attribute} in {pair.class_name}") for pair in pairs]
    direction = 1 if gate.comparison.startswith(">") else -1
    return min(results, key=lambda result: (result.met, direction * (result.value or 0)))
