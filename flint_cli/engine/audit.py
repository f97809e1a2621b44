"""What the attributes do to the classifier itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.concepts import Concept, Concepts, find_concepts
from flint_cli.engine.evidence import Evidence, evidence_shares
from flint_cli.engine.findings import Budget, Demonstration, Finding, investigate
from flint_cli.engine.gates import Gate, GateResult
from flint_cli.engine.gates.on_audit import Subject, check_findings, check_kinds, check_pairs, subject_of
from flint_cli.engine.gates.on_specimens import check_gone, check_sways, is_direct, telling_sways, unexplained
from flint_cli.engine.pairs import Pair, PairTester, RarePair
from flint_cli.engine.pool import Pool, open_pools
from flint_cli.engine.rationing import MOST_PAIRED_CLASSES, most_telling_first, suspected_classes
from flint_cli.engine.specimens import Specimen, read_specimens, sways
from flint_cli.engine.transplants import FEWEST_IMAGES, Experiment
from flint_cli.run.results import Provenance, provenance
from flint_cli.run.run import Run
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.sharing import by_first

DEMONSTRATED = 12


@dataclass(frozen=True)
class AuditOptions:
    """`trials` fixes the images per test. Without `pairs`, single attributes are tested only for a gate.

    `everything` lifts the caps. What a gate needs is done whatever the caps and the `deadline`.
    """

    require: Sequence[str] = ()
    trials: int | None = None
    pairs: bool = True
    everything: bool = False
    deadline: Deadline = NEVER


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`tested` has a row for every concept: the findings, worst first, then the rest.

    `demonstrations` has a typical trial of each of the first findings. The cap left `unpaired_classes` out of `pairs`.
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
    unpaired_classes: int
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
    found = find_concepts(run, training or audited)
    concepts = by_first(lambda: found)  # Devices may round differently, and all must go on with the same.
    evidence = evidence_shares(run, audited, concepts)
    classes = suspected_classes(evidence)
    experiments = [Experiment(concept, concepts, pools) for concept in most_telling_first(concepts.concepts, classes)]
    needed = {kind: r.gate.needs for r in sorted(required, key=lambda r: r.gate.needs) for kind in r.subject.kinds}
    series = investigate(run, experiments, _budget(run, options, needed))
    predicted = [c for c in classes if evidence[c].images]
    paired = predicted[: None if options.everything else MOST_PAIRED_CLASSES] if options.pairs else []
    pairs, rare = _test_pairs(run, pools, paired, options, required)
    result = Audit(
        run=run,
        provenance=provenance(run, images),
        images=len(audited),
        concepts=concepts,
        tested=[one.finding(audited, training) for one in series],
        demonstrations=[one.demonstration() for one in series[:DEMONSTRATED] if one.proven],
        evidence=evidence,
        pairs=pairs,
        rare_pairs=rare,
        unpaired_classes=len(predicted) - len(paired) if options.pairs else 0,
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
    first, most = (50, 400) if run.manifest.has_small_images else (16, 128)
    if options.trials:
        first = most = options.trials
        needed = dict.fromkeys(needed, 0)
    return Budget(first, most, needed, not options.everything, options.deadline)


def _test_pairs(
    run: Run, pools: list[Pool], paired: list[int], options: AuditOptions, required: list[_Requirement]
) -> tuple[list[Pair], list[RarePair]]:
    """Every attribute in the `paired` classes, and those that a gate is about in all."""
    gated = [requirement for requirement in required if requirement.needs_pairs]
    if not paired and not gated:
        return [], []
    usual = 100 if run.manifest.has_small_images else FEWEST_IMAGES

    def trials(class_index: int, attribute: int) -> int:
        needs = [r.gate.needs for r in gated if r.attributes is None or attribute in r.attributes]
        if not needs and class_index not in paired:
            return 0
        return options.trials or max([usual, *needs])

    classes = pools[0].readout.predicted.unique().tolist() if gated else sorted(paired)
    return PairTester(run, pools).test_all(classes, trials, options.trials or max(usual, 2 * FEWEST_IMAGES))


def _check(result: Audit, requirement: _Requirement, pools: list[Pool], options: AuditOptions) -> GateResult:
    gate = requirement.gate
    subject = requirement.subject
    if subject.kinds:
        return check_kinds(gate, subject.kinds, result.tested, result.images)
    results = []
    if requirement.specimens:
        # More than it needs, since the images that already have the class do not count.
        trials = options.trials or max(_budget(result.run, options, {}).most, 3 * gate.needs)
        found = []
        for specimen in requirement.specimens:
            every = sways(result.run, specimen, pools[0], trials)
            found += telling_sways(every, specimen.tag.class_name, result.tested)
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
