"""The gate on drift."""

from flint_cli.features.drift.changes import Change
from flint_cli.gates import Gate, GateResult
from flint_cli.support.errors import InputError

DRIFT_MEASURES = ("drift",)
# With fewer images, even a share that goes from a third to two thirds is within chance.
FEWEST_IMAGES = 50


def parse_drift_gate(text: str) -> Gate:
    gate = Gate.parse(text)
    if gate.measure not in DRIFT_MEASURES:
        raise gate.unknown("measure", gate.measure, DRIFT_MEASURES)
    if gate.subject:
        raise InputError(f"--require {gate.text}: drift takes nothing in brackets.")
    return gate


def decide(gate: Gate, changes: list[Change], images: int, blind: str | None) -> GateResult:
    """`blind` says why not all kinds of change could be looked for, if so."""
    result = gate.result(sum(change.matters for change in changes), images=images)
    if images < FEWEST_IMAGES:
        note = f"too few images: it needs {FEWEST_IMAGES}"
        return result.model_copy(update={"met": False, "note": note, "needs": FEWEST_IMAGES})
    return result.model_copy(update={"met": False, "note": blind}) if blind and result.met else result
