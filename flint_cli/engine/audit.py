"""What the attributes do to the classifier itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.concepts import Concept, Concepts, find_concepts
from flint_cli.engine.evidence import Evidence, evidence_shares
from flint_cli.engine.findings import Budget, Demonstration, Finding, investigate
from flint_cli.engine.gates import Gate, GateResult
from flint_cli.engine.gates.on_audit import Subject, check_findings, check_kinds, check_pairs, subject_of
from flint_cli.engine.gates.on_specimens import check_gone, check_sways, is_direct, unexplained
from flint_cli.engine.pairs import Pair, PairTester, RarePair
from flint_cli.engine.pool import Pool, open_pools
from flint_cli.engine.specimens import Specimen, read_specimens, sways
from flint_cli.engine.transplants import FEWEST_IMAGES, Experiment
from flint_cli.run.results import Provenance, provenance
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError

DEMONSTRATED = 12


@dataclass(frozen=True)
class AuditOptions:
    """`trials` fixes the images per test. Without `pairs`, single attributes are tested only for a gate."""

    require: Sequence[str] = ()
    trials: int | None = None
    pairs: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`tested` has a row for every concept: the findings, worst first, then the rest.

    `demonstrations` has a typical trial of each of the first findings.
    """

    run: Run
    provenance: Provenance
    images: int
    concepts: Concepts
    tested: list[Finding]
    demonstrations: list[Demonstration]
    evidence: list[Evidence]
    pairs: list[Pair]
    rare_pairs: list[RarePair]
    gates: list[GateResult]

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.proven]

    @property
    def shortcuts(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.is_shortcut]

    @property
    def cleared(self) -> list[Finding]:
        """Those that were tried, and did no more than their controls."""
        return [finding for finding in self.tested if not finding.proven and finding.effect is not None]

    @property
    def unmeasured(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.effect is None]

    def concept(self, finding: Finding) -> Concept:
        wanted = (self.run.classes.index(finding.class_name), finding.attributes, finding.kind, finding.look)
        return next(
            other
            for other in self.concepts.concepts
            if (other.class_index, other.attributes, other.kind, other.look and other.look.name) == wanted
        )


@dataclass(frozen=True)
class _Requirement:
    """A gate, what it is about, and the carried regions that decide it, if any do."""

    gate: Gate
    subject: Subject
    specimens: list[Specimen]

    @property
    def attributes(self) -> list[int] | None:
        """Those that must be tested themselves."""
        return unexplained(self.subject, self.specimens) if self.specimens else self.subject.attributes

    @property
    def needs_pairs(self) -> bool:
        return self.gate.measure != "effect" and self.attributes != []


def audit(run: Run, images: ImageSet, options: AuditOptions) -> Audit:
    required = [_requirement(run, text) for text in options.require]
    if not run.model.has_maps:
        raise InputError("An audit needs to know where attributes fire. Train with interpreter.kind: maps.")
    pools = open_pools(run, images)
    audited = pools[0]
    training = next((pool for pool in pools if pool.split == "train"), None)
    concepts = find_concepts(run, training or audited)
    experiments = [Experiment(concept, concepts, pools) for concept in concepts.concepts]
    needed = {kind: r.gate.needs for r in sorted(required, key=lambda r: r.gate.needs) for kind in r.subject.kinds}
    series = investigate(run, experiments, _budget(run, options, needed))
    pairs, rare = _test_pairs(run, pools, options, required)
    result = Audit(
        run=run,
        provenance=provenance(run, images),
        images=len(audited),
        concepts=concepts,
        tested=[one.finding(audited, training) for one in series],
        demonstrations=[one.demonstration() for one in series[:DEMONSTRATED] if one.proven],
        evidence=evidence_shares(run, audited, concepts),
        pairs=pairs,
        rare_pairs=rare,
        gates=[],
    )
    result.gates.extend(_check(result, requirement, pools, options) for requirement in required)
    return result


def _requirement(run: Run, text: str) -> _Requirement:
    gate = Gate.parse(text)
    subject = subject_of(gate, run.names, run.attribute_count)
    carried = subject.attributes is not None and is_direct(gate, subject)
    return _Requirement(gate, subject, read_specimens(run, gate.subject) if carried else [])


def _budget(run: Run, options: AuditOptions, needed: dict[str, int]) -> Budget:
    if options.trials:
        return Budget(options.trials, options.trials)
    return Budget(50, 400, needed) if run.manifest.has_small_images else Budget(16, 128, needed)


def _test_pairs(
    run: Run, pools: list[Pool], options: AuditOptions, required: list[_Requirement]
) -> tuple[list[Pair], list[RarePair]]:
    gated = [requirement for requirement in required if requirement.needs_pairs]
    if not options.pairs and not gated:
        return [], []
    usual = 100 if run.manifest.has_small_images else FEWEST_IMAGES

    def trials(attribute: int) -> int:
        needs = [r.gate.needs for r in gated if r.attributes is None or attribute in r.attributes]
        return options.trials or max([usual, *needs])

    return PairTester(run, pools).test_all(trials, options.trials or max(usual, 2 * FEWEST_IMAGES))


def _check(result: Audit, requirement: _Requirement, pools: list[Pool], options: AuditOptions) -> GateResult:
    gate = requirement.gate
    subject = requirement.subject
    if subject.kinds:
        return check_kinds(gate, subject.kinds, result.tested, result.images)
    results = []
    if requirement.specimens:
        # More than it needs, since the images that already have the class do not count.
        trials = options.trials or max(_budget(result.run, options, {}).most, 3 * gate.needs)
        found = [sway for specimen in requirement.specimens for sway in sways(result.run, specimen, pools[0], trials)]
        results.append(check_sways(gate, subject, found))
    if requirement.needs_pairs:
        results.append(check_pairs(gate, result.pairs, result.rare_pairs, requirement.attributes))
    elif requirement.attributes:
        results.append(check_findings(gate, _test_together(result, requirement.attributes, pools, gate, options)))
    return gate.worst(results) if results else check_gone(gate)


def _test_together(
    result: Audit, attributes: list[int], pools: list[Pool], gate: Gate, options: AuditOptions
) -> list[Finding]:
    """The effect of just these attributes, in the class that has most of them."""
    concept = result.concepts.gathered(attributes, pools[-1].readout)
    budget = _budget(result.run, options, {concept.kind: gate.needs})
    (series,) = investigate(result.run, [Experiment(concept, result.concepts, pools)], budget)
    return [series.finding(pools[0], None)]
