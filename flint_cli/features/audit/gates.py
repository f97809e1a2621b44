"""Gates on an audit: on kinds of finding, on single attributes, and on names carried from an earlier run."""

from dataclasses import dataclass

from flint_cli.experiment import ERROR_RATE, Estimate, Measurement, exact_share
from flint_cli.features.audit.doubts import Doubt
from flint_cli.features.audit.findings import LEAST_SHIFT, Finding
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.result import Audit
from flint_cli.gates import Gate, GateResult
from flint_cli.run.names import Names
from flint_cli.support.errors import InputError

KINDS = ("mark", "context", "object", "unknown")
FINDING_MEASURES = ("effect", "shift")
PAIR_MEASURES = ("share", "drop", "drop_random", "flip", "relevance", "area", "strength")
AUDIT_MEASURES = (*PAIR_MEASURES, *FINDING_MEASURES)
# The measures that a carried name's own experiment gives.
CARRIED_MEASURES = (*FINDING_MEASURES, "flip", "drop", "strength")
# Surroundings whose attributes leave more than this unexplained may hold a mark that no attribute captures.
MOST_UNEXPLAINED = 0.5


@dataclass(frozen=True)
class Scope:
    """What a gate is about: `kinds` of finding, or `attributes` (None for all), or a name that is `gone`."""

    kinds: tuple[str, ...] = ()
    attributes: list[int] | None = None
    gone: bool = False


def is_audit_gate(text: str) -> bool:
    return Gate.parse(text).measure in AUDIT_MEASURES


def scope_of(gate: Gate, names: Names, attributes: int) -> Scope:
    if gate.measure not in AUDIT_MEASURES:
        raise gate.unknown("audit measure", gate.measure, AUDIT_MEASURES)
    if gate.subject is None:
        return Scope(kinds=("mark", "context")) if gate.measure in FINDING_MEASURES else Scope()
    if gate.measure in FINDING_MEASURES and gate.subject in KINDS:
        return Scope(kinds=(gate.subject,))
    if chosen := names.find(gate.subject):
        return Scope(attributes=chosen)
    if gate.subject in names.gone:
        return Scope(attributes=[], gone=True)
    if gate.subject.isdecimal() and int(gate.subject) < attributes:
        return Scope(attributes=[int(gate.subject)])
    if gate.subject in KINDS:
        raise InputError(f"--require {gate.text}: a kind has only an effect and a shift. Write effect[{gate.subject}].")
    known = [*names.by_attribute.values(), *names.gone, *KINDS]
    raise gate.unknown("attribute named", gate.subject, known)


def check_kinds(gate: Gate, kinds: tuple[str, ...], audit: Audit) -> GateResult:
    """Finding nothing of a kind counts only if the audit could have found something."""
    chosen = [one for one in audit.tested if one.decision != "accepted" and _counts_as(one, kinds)]
    note = f"no {' or '.join(kinds)} was found{', but for accepted ones' if audit.accepted else ''}"
    if chosen:
        result = gate.worst([check_finding(gate, finding) for finding in chosen])
    elif audit.unmeasured == audit.tested:
        result = gate.unmet("too few images of two classes to try anything", min(audit.images, gate.needs - 1))
    else:
        result = gate.result(0.0, note, audit.images) if gate.is_upper_limit else gate.unmet(note)
    if not result.met and any(finding.is_shortcut for finding in chosen):
        return result
    bearing = {"context" if kind == "unknown" else kind for kind in kinds}
    return unless_doubted(result, [doubt for doubt in audit.doubts if bearing.intersection(doubt.kinds)])


def check_finding(gate: Gate, finding: Finding) -> GateResult:
    note = f"{finding.look or finding.kind} in {finding.class_name}"
    found = finding.estimate(gate.measure)
    if found is None:
        return gate.unmet(f"{note} was not measured", finding.images)
    result = gate.bounded_result(found, finding.images, note)
    if gate.is_upper_limit and gate.holds(found.value) and finding.shifts_beyond(gate.limit):
        return _failed_by_shift(result, note, finding.shift or 0)
    return result


def unless_doubted(result: GateResult, doubts: list[Doubt]) -> GateResult:
    if not doubts:
        return result
    return result.model_copy(update={"met": False, "note": f"{doubts[0].problem}. {doubts[0].step}", "needs": None})


def check_pairs(gate: Gate, pairs: list[Pair], rare: list[RarePair], attributes: list[int] | None) -> GateResult:
    """The gate must hold in every class where its attribute was measured, and rest on enough images in one."""
    results = [_check_pair(gate, pair) for pair in pairs if attributes is None or pair.attribute in attributes]
    if not results:
        images = max((pair.images for pair in rare if attributes is None or pair.attribute in attributes), default=0)
        return gate.unmet("it fires too rarely on these images; audit --data that shows it", images)
    decided = [result for result in results if (result.images or 0) >= gate.needs or not gate.holds(result.value or 0)]
    return gate.worst(decided or results)


def carried_estimate(gate: Gate, found: Measurement) -> Estimate | None:
    """What a gate on a carried name reads from its experiment."""
    return {"drop": found.rise, "shift": found.shift}.get(gate.measure, found.effect)


def check_carried(gate: Gate, by_class: dict[str, Measurement], is_gone: bool) -> GateResult:
    results = []
    for name, found in by_class.items():
        note = f"its stored regions, towards {name}"
        estimate = carried_estimate(gate, found)
        result = gate.bounded_result(estimate, found.images, note) if estimate else gate.unmet(note)
        shift = found.shift.value if found.shift and found.is_shifted else 0
        if result.met and gate.measure == "effect" and shift >= max(LEAST_SHIFT, gate.limit):
            result = _failed_by_shift(result, note, shift)
        results.append(result)
    worst = gate.worst(results) if results else gate.unmet("no images of another class to try its regions on", 0)
    return worst.model_copy(update={"note": "gone"}) if worst.met and is_gone else worst


def check_gone(gate: Gate) -> GateResult:
    if gate.is_upper_limit:
        return gate.unmet("gone, and the run holds no regions of it to test; carry it again with flint name --from")
    return gate.unmet("gone")


def _failed_by_shift(result: GateResult, note: str, shift: float) -> GateResult:
    note = f"{note} turns few answers, but shifts the score by {shift:.2f}"
    return result.model_copy(update={"met": False, "note": note, "needs": None})


def _counts_as(finding: Finding, kinds: tuple[str, ...]) -> bool:
    """An unknown middle of the image counts against marks and context through the doubt about the subject."""
    if finding.kind == "unknown":
        return finding.is_suspect or "object" in kinds or "unknown" in kinds
    is_explained = finding.unexplained is not None and finding.unexplained <= MOST_UNEXPLAINED
    may_hold_mark = finding.is_shortcut and not is_explained
    return finding.kind in kinds or ("mark" in kinds and may_hold_mark)


def _check_pair(gate: Gate, pair: Pair) -> GateResult:
    note = f"#{pair.attribute} in {pair.class_name}"
    if gate.measure == "flip" and pair.flip is not None:
        return gate.bounded_result(exact_share(pair.flip, pair.trials, ERROR_RATE), pair.trials, note)
    if gate.measure == "drop":
        return gate.bounded_result(Estimate(pair.drop, *pair.drop_interval), pair.trials, note)
    return gate.result(getattr(pair, gate.measure), note, pair.trials)
