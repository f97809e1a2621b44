"""Gates on the effect or the shift of findings, whichever analysis they came from."""

from flint_cli.cues import Background
from flint_cli.experiment import Estimate, Measurement
from flint_cli.experiment.judge import Limits, is_spoilt, shifts
from flint_cli.gates import Gate, GateResult
from flint_cli.verdict.finding import FAULTS, Doubt, Finding

FINDING_MEASURES = ("effect", "shift")
KINDS = (*FAULTS, "object", "unknown")
# A background whose attributes leave more than this unexplained may hold a mark that no attribute captures.
MOST_UNEXPLAINED = 0.5


def kinds_of(gate: Gate) -> tuple[str, ...]:
    """The kinds of finding that it is about. There are none if it is about a name, or another measure."""
    if gate.measure not in FINDING_MEASURES:
        return ()
    return FAULTS if gate.subject is None else (gate.subject,) if gate.subject in KINDS else ()


def on_kinds(gate: Gate, findings: list[Finding], doubts: list[Doubt], images: int) -> GateResult:
    """Finding nothing of a kind counts only if there is no doubt that it could have been found."""
    chosen = covered(gate, findings)
    if chosen:
        result = gate.worst([on_finding(gate, finding) for finding in chosen])
    else:
        but = ", but for accepted ones" if any(one.decision == "accepted" for one in findings) else ""
        note = f"no {gate.subject or 'shortcut'} was found{but}"
        result = gate.result(0.0, note, images) if gate.is_upper_limit else gate.unmet(note)
    if not result.met and any(finding.is_shortcut for finding in chosen):
        return result
    return unless_doubted(gate, result, doubts)


def covered(gate: Gate, findings: list[Finding]) -> list[Finding]:
    return [one for one in findings if one.decision != "accepted" and _counts_for(gate, one)]


def on_finding(gate: Gate, finding: Finding) -> GateResult:
    identity = finding.cue.identity()
    kind = {"context": "background", "object": "subject"}.get(finding.kind, finding.kind)
    note = f"{identity.look or identity.cue or kind} in {finding.class_name}"
    if finding.found is None:
        return gate.unmet(f"{note} was not measured", finding.images)
    if finding.kind == "trait" and finding.ruling == "cleared":
        # No more trials can be made to tighten its interval, so the judge's bound stands for the gate's.
        return gate.result(finding.found.effect.value, note, interval=finding.found.effect.interval)
    return on_measurement(gate, finding.found, finding.cue.limits, note)


def on_measurement(gate: Gate, found: Measurement, limits: Limits, note: str) -> GateResult:
    estimate = estimate_for(gate, found)
    if estimate is None:
        return gate.unmet(f"{note} was not measured", found.images)
    result = gate.bounded_result(estimate, found.images, note)
    if not gate.is_upper_limit or not gate.holds(estimate.value):
        return result
    if is_spoilt(found):
        return result.refused(f"{note} could not be tested: the control alone turns most answers")
    if gate.measure == "effect" and found.shift and _shifts_beyond(gate, found, limits):
        return result.refused(f"{note} turns few answers, but shifts the score by {gate.figure(found.shift.value)}")
    return result


def is_open(gate: Gate, found: Measurement, limits: Limits) -> bool:
    """Whether more trials could still put a measurement under the gate's limit."""
    estimate = estimate_for(gate, found)
    if estimate is None or is_spoilt(found) or (gate.measure == "effect" and _shifts_beyond(gate, found, limits)):
        return False
    return estimate.low <= gate.limit < estimate.high


def estimate_for(gate: Gate, found: Measurement) -> Estimate | None:
    return {"drop": found.rise, "shift": found.shift}.get(gate.measure, found.worst_effect)


def unless_doubted(gate: Gate, result: GateResult, doubts: list[Doubt]) -> GateResult:
    kinds = {"context" if kind == "unknown" else kind for kind in kinds_of(gate)}
    doubt = next((doubt for doubt in doubts if kinds.intersection(doubt.kinds)), None)
    return result.refused(f"{doubt.problem}. {doubt.step}") if doubt else result


def _shifts_beyond(gate: Gate, found: Measurement, limits: Limits) -> bool:
    return shifts(found, limits) and found.shift is not None and found.shift.value >= gate.limit


def _counts_for(gate: Gate, finding: Finding) -> bool:
    kinds = kinds_of(gate)
    cue = finding.cue
    if gate.measure == "shift" and cue.limits.shift is None and not finding.is_shortcut:
        return False
    if kinds == ("mark",) and isinstance(cue, Background):
        is_explained = cue.unexplained is not None and cue.unexplained <= MOST_UNEXPLAINED
        return finding.is_shortcut and not is_explained
    return cue.kind in kinds or (cue.kind == "unknown" and "context" in kinds)
