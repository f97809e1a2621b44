"""Gates on an audit: on kinds of finding, on single attributes, and on names carried from an earlier run."""

from dataclasses import dataclass

from flint_cli.engine.findings import Finding
from flint_cli.engine.gates.gate import Gate, GateResult
from flint_cli.engine.pairs import Pair, RarePair
from flint_cli.run.names import Names
from flint_cli.support.errors import InputError

KINDS = ("mark", "context", "object")
PAIR_MEASURES = ("share", "drop", "drop_random", "flip", "relevance", "area", "strength")
AUDIT_MEASURES = (*PAIR_MEASURES, "effect")


@dataclass(frozen=True)
class Subject:
    """What a gate is about: `kinds` of finding, or `attributes` (None for all), or a name that is `gone`."""

    kinds: tuple[str, ...] = ()
    attributes: list[int] | None = None
    gone: bool = False


def is_audit_gate(text: str) -> bool:
    return Gate.parse(text).measure in AUDIT_MEASURES


def subject_of(gate: Gate, names: Names, attributes: int) -> Subject:
    if gate.measure not in AUDIT_MEASURES:
        raise gate.unknown("audit measure", gate.measure, AUDIT_MEASURES)
    if gate.subject is None:
        return Subject(kinds=("mark", "context")) if gate.measure == "effect" else Subject()
    if gate.measure == "effect" and gate.subject in KINDS:
        return Subject(kinds=(gate.subject,))
    if chosen := names.find(gate.subject):
        return Subject(attributes=chosen)
    if gate.subject in names.gone:
        return Subject(attributes=[], gone=True)
    if gate.subject.isdecimal() and int(gate.subject) < attributes:
        return Subject(attributes=[int(gate.subject)])
    if gate.subject in KINDS:
        raise InputError(f"--require {gate.text}: a kind has only an effect. Write effect[{gate.subject}].")
    known = [*names.by_attribute.values(), *names.gone, *KINDS]
    raise gate.unknown("attribute named", gate.subject, known)


def check_findings(gate: Gate, tested: list[Finding]) -> GateResult:
    """Each of `tested` must hold. One that is not proven counts with its lead over its control alone."""
    results = []
    for finding in tested:
        note = f"{', '.join(f'#{j}' for j in finding.attributes[:4])} in {finding.class_name}"
        if finding.effect is None:
            results.append(gate.unmet(f"{note} was not measured", finding.images))
        else:
            results.append(
                gate.share_result(finding.effect if finding.proven else max(finding.lead, 0), finding.images, note)
            )
    return gate.worst(results)


def check_kinds(gate: Gate, kinds: tuple[str, ...], tested: list[Finding], images: int) -> GateResult:
    """`images` were searched. Finding nothing there counts only if the trials could have found something."""
    if chosen := [finding for finding in tested if finding.kind in kinds]:
        return check_findings(gate, chosen)
    note = f"no attribute is {' or '.join(kinds)}"
    if not gate.is_upper_limit:
        return gate.unmet(note)
    if all(finding.effect is None for finding in tested):
        return gate.unmet("too few images of two classes to try any region", min(images, gate.needs - 1))
    return gate.result(0.0, note, images)


def check_pairs(gate: Gate, pairs: list[Pair], rare: list[RarePair], attributes: list[int] | None) -> GateResult:
    """The gate must hold in every class where its attribute was measured, and rest on enough images in one."""
    results = [_check_pair(gate, pair) for pair in pairs if attributes is None or pair.attribute in attributes]
    if not results:
        images = max((pair.images for pair in rare if attributes is None or pair.attribute in attributes), default=0)
        return gate.unmet("it fires too rarely on these images; audit --data that shows it", images)
    decided = [result for result in results if not result.needs or result.value is None or not gate.holds(result.value)]
    return gate.worst(decided or results)


def _check_pair(gate: Gate, pair: Pair) -> GateResult:
    note = f"#{pair.attribute} in {pair.class_name}"
    if gate.measure == "flip":
        return gate.share_result(pair.flip, pair.trials, note)
    interval = pair.drop_interval if gate.measure == "drop" else None
    return gate.result(getattr(pair, gate.measure), note, pair.trials, interval)
