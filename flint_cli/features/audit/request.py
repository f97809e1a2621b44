"""An audit as a command asks for it: with people's decisions applied, and with the experiments that its gates need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flint_cli.config.data import is_box
from flint_cli.data.annotations import BESIDE
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import MOST_TRIALS, Measurement
from flint_cli.features.audit import gates
from flint_cli.features.audit.auditor import AuditOptions, Auditor
from flint_cli.features.audit.carried import CarriedName, measure_carried, read_carried
from flint_cli.features.audit.evidence import suspected_classes
from flint_cli.features.audit.findings import Limit
from flint_cli.features.audit.pairs import measure_pairs
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.review import read_review, reviewed
from flint_cli.features.audit.stored import stored_audit
from flint_cli.features.audit.subject import is_current
from flint_cli.gates import Gate, GateResult
from flint_cli.run.run import Run
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError

# The classes whose single attributes are tested. It binds only with many classes.
MOST_PAIRED_CLASSES = 20
# An interval closes under a limit with about this many trials, divided by the limit, if few answers turn.
TRIALS_PER_LIMIT = 8


@dataclass(frozen=True)
class AuditRequest:
    """`trials`, `pairs`, `everything`, `subject` and `review` are the flags of `flint audit`.

    Without `download`, a helper model is used only if it is cached. What a gate needs is done whatever the `deadline`.
    """

    require: Sequence[str] = ()
    trials: int | None = None
    pairs: bool = True
    everything: bool = False
    subject: str | None = None
    review: Path | None = None
    download: bool = True
    deadline: Deadline = NEVER


@dataclass(frozen=True)
class _Requirement:
    """A gate, what it is about, and the carried names whose own experiment decides it, if any does."""

    gate: Gate
    scope: gates.Scope
    carried: list[CarriedName]

    @property
    def attributes(self) -> list[int] | None:
        """Those that must be tested themselves: a person named them, and carrying did not."""
        matched = {one.tag.attribute for one in self.carried}
        return self.scope.attributes and [attribute for attribute in self.scope.attributes if attribute not in matched]

    @property
    def is_on_findings(self) -> bool:
        return self.gate.measure in gates.FINDING_MEASURES

    @property
    def limit(self) -> Limit:
        return Limit(self.gate.measure, self.gate.limit, self.scope.kinds, tuple(self.scope.attributes or ()))


def audit(run: Run, images: ImageSet, request: AuditRequest) -> Audit:
    required = [_requirement(run, text) for text in request.require]
    if not run.model.has_maps:
        raise InputError("An audit needs to know where attributes fire. Train with interpreter.kind: maps.")
    if request.review:
        read_review(request.review)  # A slip in it should not cost an audit.
    options = AuditOptions(
        trials=request.trials,
        everything=request.everything,
        subject=given_subject(run, images, request.subject),
        download=request.download,
        limits=[one.limit for one in required if one.is_on_findings],
        deadline=request.deadline,
    )
    auditor = Auditor(run, images, options)
    result = _with_pairs(reviewed(auditor.audit(), request.review), auditor, request, required)
    return replace(result, gates=[_decide(requirement, result, auditor) for requirement in required])


def reusable_audit(run: Run, images: ImageSet, request: AuditRequest) -> Audit | None:
    """The stored audit, if a new one would add nothing. It settles gates on kinds, where it had trials enough."""
    stored = stored_audit(run, images)
    given = given_subject(run, images, request.subject)
    if not stored or not stored.subject or not is_current(stored.subject, run, images, given, request.download):
        return None
    was_cut_short = stored.trials and (stored.undecided or stored.unmeasured)
    if was_cut_short or any(finding.left_out == "time" for finding in stored.tested):
        return None
    stored = reviewed(stored, request.review)
    required = [_requirement(run, text) for text in request.require]
    if required and (not all(one.scope.kinds for one in required) or any(one.left_out for one in stored.tested)):
        return None
    results = [gates.check_kinds(one.gate, one.scope.kinds, stored) for one in required]
    return None if any(result.needs for result in results) else replace(stored, gates=results)


def audit_of(run: Run, images: ImageSet, request: AuditRequest) -> Audit:
    """The stored audit of `images`, or a new one that is not stored."""
    request = replace(request, pairs=False)
    return reusable_audit(run, images, replace(request, download=False)) or audit(run, images, request)


def given_subject(run: Run, images: ImageSet, flag: str | None) -> str | None:
    """`--subject`, else what the stored audit of these images was given, the recipe's, or masks beside them."""
    if flag:
        path = Path(flag).expanduser()
        run.places.add(path)
        return str(path.resolve()) if path.exists() else flag
    stored = stored_audit(run, images, any_setup=True)
    remembered = stored.subject.given if stored and stored.subject and stored.subject.given != BESIDE else None
    if remembered and not is_box(remembered) and not Path(remembered).exists():
        raise InputError(f"{run.path} was audited with --subject {remembered}, which is gone. Give its new place.")
    run.places.add(Path(remembered or run.path))
    return remembered or run.recipe.data.subject or (BESIDE if images.samples.masks else None)


def _requirement(run: Run, text: str) -> _Requirement:
    gate = Gate.parse(text)
    scope = gates.scope_of(gate, run.names, run.attribute_count)
    # Pasting a thing in can show that it does no harm, but not that it is there.
    is_direct = gate.is_upper_limit and (scope.gone or gate.measure in gates.CARRIED_MEASURES)
    return _Requirement(
        gate, scope, read_carried(run, gate.subject) if is_direct and scope.attributes is not None else []
    )


def _with_pairs(result: Audit, auditor: Auditor, request: AuditRequest, required: list[_Requirement]) -> Audit:
    predicted = [c for c in suspected_classes(result.evidence) if result.evidence[c].images] if request.pairs else []
    classes = predicted[: None if request.everything else MOST_PAIRED_CLASSES]
    gated = [(one.gate, _paired_attributes(one, result)) for one in required if not one.is_on_findings]

    def trials_for(attribute: int) -> int:
        return max((_trials(gate) for gate, chosen in gated if chosen is None or attribute in chosen), default=0)

    pairs, rare = measure_pairs(result.run, auditor.images.splits, classes, trials_for, request.trials)
    return replace(result, pairs=pairs, rare_pairs=rare, unpaired_classes=len(predicted) - len(classes))


def _paired_attributes(requirement: _Requirement, result: Audit) -> list[int] | None:
    """A name on one attribute of a mark covers them all."""
    attributes = requirement.attributes
    is_named = not (requirement.gate.subject or "").isdecimal() and requirement.gate.is_upper_limit
    return result.concepts.whole_marks(attributes) if attributes and is_named else attributes


def _trials(gate: Gate) -> int:
    if not gate.is_upper_limit or gate.measure not in ("flip", "drop"):
        return gate.needs
    return min(max(math.ceil(TRIALS_PER_LIMIT / max(gate.limit, 0.01)), gate.needs), MOST_TRIALS)


def _decide(requirement: _Requirement, result: Audit, auditor: Auditor) -> GateResult:
    gate = requirement.gate
    if requirement.scope.kinds:
        return gates.check_kinds(gate, requirement.scope.kinds, result)

    def is_open(found: Measurement) -> bool:
        estimate = gates.carried_estimate(gate, found)
        return estimate is not None and estimate.low <= gate.limit < estimate.high

    results = [
        gates.check_carried(gate, measure_carried(auditor, carried, result.tested, is_open), requirement.scope.gone)
        for carried in requirement.carried
    ]
    if requirement.is_on_findings:
        results += _on_findings(requirement, result, auditor)
    elif requirement.attributes != []:
        results.append(
            gates.check_pairs(gate, result.pairs, result.rare_pairs, _paired_attributes(requirement, result))
        )
    if not results:
        return gates.check_gone(gate)
    return gates.unless_doubted(gate.worst(results), [doubt for doubt in result.doubts if doubt.cause == "constant"])


def _on_findings(requirement: _Requirement, result: Audit, auditor: Auditor) -> list[GateResult]:
    """A name covers each whole finding that has its attribute. One that is no mark's is also tested by itself."""
    gate = requirement.gate
    named = requirement.attributes or []
    covered = [one for one in result.tested if one.is_suspect and requirement.limit.covers(one)]
    covered = [one for one in covered if one.kind == "mark" or set(named).intersection(one.attributes)]
    accepted = [one for one in covered if one.decision == "accepted"]
    results = [gates.check_finding(gate, one) for one in covered if one not in accepted]
    if not gate.is_upper_limit:
        results = [max(results, key=lambda one: (one.met, one.value or 0))] if results else []
    spoken_for = {j for one in covered if one.kind == "mark" or one in accepted or one.proven for j in one.attributes}
    # A filter may only borrow the attribute that responds to it most.
    spoken_for -= {j for one in covered if one.look for j in one.attributes if result.concepts.kinds[j] != "mark"}
    if alone := [attribute for attribute in named if attribute not in spoken_for]:
        concept = result.concepts.gathered(alone, auditor.images.splits[-1].predictions)
        results.append(gates.check_finding(gate, auditor.test(concept)))
    return results or [gate.result(0.0, f"accepted: {one.reason}", one.images) for one in accepted]
