"""Gates on an audit: on kinds of finding, on named attributes, and on names carried from an earlier run."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from flint_cli.cues import Filter
from flint_cli.cues.carried import CarriedName, measure_carried, read_carried
from flint_cli.experiment import ERROR_RATE, FEWEST_IMAGES, MOST_TRIALS, Estimate, Measurement, exact_share
from flint_cli.experiment.judge import Limits
from flint_cli.features.audit.auditor import Auditor
from flint_cli.features.audit.pairs import Pair, PairTester, RarePair
from flint_cli.features.audit.result import Audit, suspected_classes
from flint_cli.gates import Gate, GateResult, Measure
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.sharing import shared
from flint_cli.verdict import Finding
from flint_cli.verdict.requirements import (
    FINDING_MEASURES,
    KINDS,
    is_open,
    kinds_of,
    on_finding,
    on_kinds,
    on_measurement,
)

SHARES = ("effect", "share", "drop", "drop_random", "flip", "relevance", "area")
MEASURES = [Measure(name, name in SHARES, takes_subject=True) for name in (*SHARES, "shift", "strength")]
# The measures that a carried name's own experiment gives.
CARRIED_MEASURES = (*FINDING_MEASURES, "flip", "drop", "strength")
# The classes whose single attributes are tested. It binds only with many classes.
MOST_PAIRED_CLASSES = 20
# An interval closes under a limit with about this many trials, divided by the limit, if few answers turn.
TRIALS_PER_LIMIT = 8


@dataclass(frozen=True)
class Requirement:
    """A gate, the attributes that it `named` (None for all, and none if the name is gone), and what was `carried`."""

    gate: Gate
    named: list[int] | None = None
    carried: list[CarriedName] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, gate: Gate) -> "Requirement":
        if gate.subject is None or kinds_of(gate):
            return cls(gate)
        named = _named(run, gate, gate.subject)
        # Pasting a thing in can show that it does no harm, but not that it is there.
        is_direct = gate.is_upper_limit and (not named or gate.measure in CARRIED_MEASURES)
        return cls(gate, named, read_carried(run, gate.subject) if is_direct else [])

    @property
    def is_on_findings(self) -> bool:
        return self.gate.measure in FINDING_MEASURES

    @property
    def uncarried(self) -> list[int] | None:
        """The attributes that must be tested themselves: a person named them, and carrying did not."""
        matched = {one.tag.attribute for one in self.carried}
        return self.named and [attribute for attribute in self.named if attribute not in matched]

    def paired(self, audit: Audit) -> list[int] | None:
        """A name on one attribute of a mark covers them all."""
        is_name = not (self.gate.subject or "").isdecimal() and self.gate.is_upper_limit
        return audit.cues.whole_marks(self.uncarried) if self.uncarried and is_name else self.uncarried

    def decide(self, audit: Audit, auditor: Auditor) -> GateResult:
        gate = self.gate
        if kinds_of(gate):
            return on_kinds(gate, audit.tested, audit.doubts, audit.images)
        results = [self._on_carried(one, audit, auditor) for one in self.carried]
        if self.is_on_findings:
            results += self._on_findings(audit, auditor)
        elif self.uncarried != []:
            results.append(on_pairs(gate, audit.pairs, audit.rare_pairs, self.paired(audit)))
        if not results:
            step = ", and the run holds no regions of it to test; carry it again with flint name --from"
            return gate.unmet(f"gone{step if gate.is_upper_limit else ''}")
        constant = next((doubt for doubt in audit.doubts if doubt.cause == "constant"), None)
        return gate.worst(results).refused(f"{constant.problem}. {constant.step}") if constant else gate.worst(results)

    def _on_carried(self, carried: CarriedName, audit: Audit, auditor: Auditor) -> GateResult:
        is_in_doubt = partial(is_open, self.gate, limits=carried.limits)
        found = measure_carried(
            auditor.bench, carried, doubted_classes(audit.tested), auditor.request.trials, is_in_doubt
        )
        return on_carried(self.gate, found, carried.limits, is_gone=not self.named)

    def _on_findings(self, audit: Audit, auditor: Auditor) -> list[GateResult]:
        """A name covers each whole finding that has its attribute. One that is no mark's is also tested by itself."""
        gate = self.gate
        named = self.uncarried or []
        suspects = [one for one in audit.tested if one.cue.is_suspect]
        covered = [one for one in suspects if set(one.attributes) & set((one.kind == "mark" and self.named) or named)]
        accepted = [one for one in covered if one.decision == "accepted"]
        results = [on_finding(gate, one) for one in covered if one not in accepted]
        if not gate.is_upper_limit:
            results = [max(results, key=lambda one: (one.met, one.value or 0))] if results else []
        settled = [one for one in covered if one.kind == "mark" or one in accepted or one.proven]
        # A filter may only borrow the attribute that responds to it most.
        borrowed = {j for one in covered if isinstance(one.cue, Filter) for j in one.attributes}
        spoken_for = {j for one in settled for j in one.attributes} - (borrowed - set(audit.cues.of_kind("mark")))
        if alone := [attribute for attribute in named if attribute not in spoken_for]:
            cue = audit.cues.gathered(audit.run, alone, auditor.bench.images.training.predictions)
            results.append(on_finding(gate, auditor.test(cue)))
        return results or [gate.result(0.0, f"accepted: {one.reason}", one.images) for one in accepted]


def names_nothing(run: Run, gate: Gate) -> bool:
    """Whether it is a gate on an audit, about an attribute that the run does not have."""
    try:
        if gate.measure in [measure.name for measure in MEASURES]:
            Requirement.of(run, gate)
    except InputError:
        return True
    return False


def with_pairs(audit: Audit, auditor: Auditor, required: list[Requirement]) -> Audit:
    """With the tests of single attributes that were asked for. One that a gate is about is tested in all classes."""
    run, request, pool = audit.run, auditor.request, auditor.bench.images
    given = [c for c in suspected_classes(audit.evidence) if audit.evidence[c].images]
    asked = given if request.pairs else []
    classes = asked[: None if request.everything else MOST_PAIRED_CLASSES]
    gates = [(_trials(one.gate), one.paired(audit)) for one in required if not one.is_on_findings]
    gated = [max((n for n, own in gates if own is None or j in own), default=0) for j in range(run.attribute_count)]
    usual = 100 if run.manifest.has_small_images else FEWEST_IMAGES
    tester = PairTester(run, pool.splits, pool.presence)

    def test(c: int) -> list[Pair | RarePair]:
        trials = [request.trials or max(usual, needed) if needed or c in classes else 0 for needed in gated]
        return tester.test_class(c, trials, leading=request.trials or max(usual, 2 * FEWEST_IMAGES))

    found = list(chain(*shared(test, sorted(given if any(gated) else classes), "Testing single attributes")))
    pairs, rare = [one for one in found if isinstance(one, Pair)], [one for one in found if isinstance(one, RarePair)]
    return replace(audit, pairs=pairs, rare_pairs=rare, unpaired_classes=len(asked) - len(classes))


def doubted_classes(tested: list[Finding]) -> set[str]:
    return {one.class_name for one in tested if one.is_shortcut or (one.cue.is_suspect and one.left_out)}


def on_carried(gate: Gate, by_class: dict[str, Measurement], limits: Limits, is_gone: bool) -> GateResult:
    results = [on_measurement(gate, one, limits, f"its stored regions, towards {c}") for c, one in by_class.items()]
    worst = gate.worst(results) if results else gate.unmet("no images of another class to try its regions on", 0)
    return worst.model_copy(update={"note": "gone"}) if worst.met and is_gone else worst


def on_pairs(gate: Gate, pairs: list[Pair], rare: list[RarePair], attributes: list[int] | None) -> GateResult:
    """The gate must hold in every class where its attribute was measured, and rest on enough images in one."""
    results = [_on_pair(gate, pair) for pair in pairs if attributes is None or pair.attribute in attributes]
    if not results:
        images = max((pair.images for pair in rare if attributes is None or pair.attribute in attributes), default=0)
        return gate.unmet("it fires too rarely on these images; audit --data that shows it", images)
    decided = [result for result in results if (result.images or 0) >= gate.needs or not gate.holds(result.value or 0)]
    return gate.worst(decided or results)


def _on_pair(gate: Gate, pair: Pair) -> GateResult:
    note = f"#{pair.attribute} in {pair.class_name}"
    units = pair.units or pair.trials
    if gate.measure == "flip" and pair.flip is not None:
        return gate.bounded_result(exact_share(pair.flip, units, ERROR_RATE), units, note)
    if gate.measure == "drop":
        return gate.bounded_result(Estimate(pair.drop, *pair.drop_interval), units, note)
    return gate.result(getattr(pair, gate.measure), note, units)


def _named(run: Run, gate: Gate, name: str) -> list[int]:
    if chosen := run.names.find(name):
        return chosen
    if name in run.names.gone:
        return []
    if name.isdecimal() and int(name) < run.attribute_count:
        return [int(name)]
    if name in KINDS:
        raise InputError(f"--require {gate.text}: a kind has only an effect and a shift. Write effect[{name}].")
    raise gate.unknown("attribute named", name, [*run.names.by_attribute.values(), *run.names.gone, *KINDS])


def _trials(gate: Gate) -> int:
    if not gate.is_upper_limit or gate.measure not in ("flip", "drop"):
        return gate.needs
    return min(max(math.ceil(TRIALS_PER_LIMIT / max(gate.limit, 0.01)), gate.needs), MOST_TRIALS)
