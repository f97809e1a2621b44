"""Running an audit: find the subject, list the concepts, test each on the classifier, and explain what was proven."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import STAGES, Example, Experiment, planned_sizes
from flint_cli.features.audit.concepts import Concept, Concepts, find_concepts
from flint_cli.features.audit.edits import Design, Designer
from flint_cli.features.audit.evidence import Evidence, evidence_shares, suspected_classes
from flint_cli.features.audit.findings import EFFECT_LIMIT, Finding, LeftOut, Limit, Part, worst_first
from flint_cli.features.audit.images import AuditImages
from flint_cli.features.audit.output.words import title
from flint_cli.features.audit.patches import PATCHES, Patches, pattern_text
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.stored import stored_audit
from flint_cli.features.audit.subject import find_subject
from flint_cli.run.results import provenance
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.progress import log, track
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.statistics import share

# Concepts of each region that are tried. The caps bind only with many classes.
MOST_CONCEPTS = {"mark": 100, "image": 100, "object": 100, "outside": 100, "inside": 50}
# So many are tried however late it is, so that there is a verdict.
FOREMOST = 3
# Trials of an experiment that only informs.
FEW_TRIALS = 24
SHOWN_FINDINGS = 12
SHOWN_SUBJECTS = 8
EXPLAINED_FINDINGS = 3
EXPLAINED_ATTRIBUTES = 3


@dataclass(frozen=True)
class AuditOptions:
    """`trials` fixes the images per test, and `everything` lifts the caps. `subject` is as `--subject` takes it.

    What the `limits` are about is tested whatever the caps and the `deadline`, and for as long as they are in doubt.
    """

    trials: int | None = None
    everything: bool = False
    subject: str | None = None
    download: bool = True
    limits: Sequence[Limit] = ()
    deadline: Deadline = NEVER


@dataclass
class _Test:
    concept: Concept
    design: Design
    experiment: Experiment
    finding: Finding


class Auditor:
    def __init__(self, run: Run, images: ImageSet, options: AuditOptions):
        self.run = run
        self.options = options
        self.provenance = provenance(run, images)
        self.images = AuditImages.of(run, images)
        self.subject = find_subject(run, self.images, options.subject, options.download)
        self.designer = Designer(self.images, self.subject)
        self.classify = self.images.classifier(run)
        self.gaps = self.images.gaps(self.classify, run.task)

    def audit(self) -> Audit:
        """The findings, with no single attributes tested and no gates."""
        found = find_concepts(self.run, self.images, self.subject)
        known = on_rank_zero(lambda: found)  # Devices may round differently, and all must go on with the same.
        evidence = evidence_shares(self.run, self.images.audited, known)
        tests = self._test_all(known, evidence)
        by_number = {test.finding.concept: test for test in tests}
        ordered = [by_number[finding.concept] for finding in worst_first([test.finding for test in tests])]
        surroundings = [test for test in ordered if test.finding.proven and test.concept.region == "outside"]
        if not self._gates_marks:
            surroundings = surroundings[:EXPLAINED_FINDINGS]
        for test in surroundings:
            if self._gates_marks or self.options.deadline.left() > 0:
                self._explain(test)
        shown = [test for test in ordered if test.finding.effect is not None and not test.finding.is_cleared]
        audited = self.images.audited.predictions
        return Audit(
            run=self.run,
            provenance=self.provenance,
            images=len(audited),
            is_constant=self._is_constant(),
            fidelity=share(audited.interpreted == audited.predicted) or 0,
            subject=self.subject.source,
            subjects=self._shown_subjects(),
            concepts=Concepts(kinds=known.kinds, concepts=[by_number[n].concept for n in range(len(tests))]),
            tested=[test.finding for test in ordered],
            examples={test.finding.concept: self._example(test) for test in shown[:SHOWN_FINDINGS]},
            patches=self._patches(ordered),
            evidence=evidence,
            pairs=[],
            rare_pairs=[],
            unpaired_classes=0,
            trials=self.options.trials,
        )

    def test(self, concept: Concept) -> Finding:
        """One more concept, such as attributes that a user chose."""
        test = self._prepare(concept, -1)
        self._run(test, 1)
        return test.finding

    @property
    def _gates_marks(self) -> bool:
        """Then the surroundings must be tested and explained too, as a mark may lie there that has no attribute."""
        return any(limit.kinds == ("mark",) for limit in self.options.limits)

    def _test_all(self, known: Concepts, evidence: list[Evidence]) -> list[_Test]:
        """Marks, then surroundings, then subjects; each with the most suspect classes first."""
        places = {c: place for place, c in enumerate(suspected_classes(evidence))}
        numbered = sorted(enumerate(known.concepts), key=lambda pair: places[pair[1].class_index])
        suspects = sum(concept.region != "inside" for concept in known.concepts)
        tests: list[_Test] = []
        for region, most in MOST_CONCEPTS.items():
            group = [(number, concept) for number, concept in numbered if concept.region == region]
            for place, (number, concept) in enumerate(track(group, "Testing the classifier", len(group))):
                test = self._prepare(_without_marks(concept, tests), number)
                is_required = any(limit.covers(test.finding) for limit in self.options.limits)
                is_required |= self._gates_marks and region == "outside"
                if place >= most and not (self.options.everything or is_required):
                    _leave_out(test, "cap")
                elif len(tests) >= FOREMOST and not is_required and self.options.deadline.left() <= 0:
                    _leave_out(test, "time")
                else:
                    self._run(test, suspects, NEVER if is_required else self.options.deadline)
                if test.finding.is_shortcut:
                    log.info(f"Proven: {title(self.run, test.finding)}.")
                tests.append(test)
        return tests

    def _prepare(self, concept: Concept, number: int) -> _Test:
        design = self.designer.design(concept)
        pattern = design.mark.pattern if design.mark else None
        training = next((scored for scored in self.images.splits if scored.split == "train"), None)
        finding = Finding(
            class_name=self.run.classes[concept.class_index],
            attributes=concept.attributes,
            kind=concept.kind,
            region=concept.region,
            images=len(design.edit),
            split=self.images.split(design.donors[:FEW_TRIALS]),
            hosts=self.images.split(design.hosts),
            share=self._share(concept, self.images.audited),
            train_share=self._share(concept, training) if training else None,
            look=concept.look.name if concept.look else None,
            other=None if concept.other is None else self.run.classes[concept.other],
            concept=number,
            pattern=None if pattern is None else pattern_text(pattern),
        )
        is_limited = any(limit.covers(finding) for limit in self.options.limits) and concept.kind != "unknown"
        fixed = self.options.trials or (None if finding.is_suspect or is_limited else FEW_TRIALS)
        return _Test(concept, design, self._experiment(design, fixed), finding)

    def _run(self, test: _Test, tests: int, deadline: Deadline = NEVER) -> None:
        """`tests` is the number of suspects, for which significance is corrected."""
        c = test.concept.class_index
        while not test.experiment.is_finished:
            test.experiment.advance()
            if found := test.experiment.measure(c, self.gaps.get(c), tests):
                hosts = self.images.split(test.design.hosts[: len(test.experiment)])
                figures = {"area": float(test.experiment.areas.mean()), "hosts": hosts}
                test.finding = test.finding.measured(found).model_copy(update=figures)
            if not self._is_open(test.finding):
                break
            if deadline.left() <= 0 and not test.experiment.is_finished:
                # A doubt that time leaves unsettled is no result.
                if not test.finding.proven:
                    _leave_out(test, "time")
                return
        if test.finding.effect is not None and (removal := self.designer.removal(test.concept)):
            self._remove(test, removal, tests)
        if test.concept.region == "outside" and test.finding.effect is not None:
            hidden = self.designer.hidden_subject(test.concept, self.run.manifest.data.appearance.fill)
            found = self._experiment(hidden, FEW_TRIALS).run().measure(c, self.gaps.get(c))
            shift = found.shift.value if found and found.shift else None
            test.finding = test.finding.model_copy(update={"hidden_shift": shift})

    def _remove(self, test: _Test, removal: Design, tests: int) -> None:
        """A class that is lost without the cue relies on it, as one does that the cue brings about."""
        c = test.concept.class_index
        if found := self._experiment(removal, STAGES[0]).run().measure(c, self.gaps.get(c), tests):
            is_lost = found.is_significant and found.effect.value >= EFFECT_LIMIT
            figures = {"lost": found.effect.value, "lost_interval": found.effect.interval}
            test.finding = test.finding.model_copy(update=figures | {"proven": test.finding.proven or is_lost})

    def _is_open(self, finding: Finding) -> bool:
        if finding.kind == "unknown" and finding.region != "attributes":
            return False  # No number of trials can tell whether it is the subject.
        if any(limit.is_open(finding) for limit in self.options.limits):
            return True
        return finding.is_suspect and finding.shift is not None and not finding.is_settled

    def _explain(self, test: _Test) -> None:
        """The same swap on the same images, of only what each attribute covers, and then of what they all cover."""
        concept = test.concept
        c = concept.class_index
        first = test.experiment.sizes[0]

        def part(attributes: list[int], trials: int) -> Part | None:
            whole = float(test.experiment.gains(c)[:trials].nanmean())
            experiment = self._experiment(self.designer.swap(concept, attributes), trials).run()
            found = experiment.measure(c, self.gaps.get(c))
            if found is None or whole <= 0:
                return None
            carried = min(max(float(experiment.gains(c).nanmean()) / whole, 0), 1)
            shift = found.shift.value if found.shift else None
            return Part(attribute=attributes[0], effect=found.effect.value, shift=shift, share=carried)

        # A gate on marks goes by what they leave together. The parts only inform.
        together = part(concept.attributes, first) if concept.attributes else None
        leading = concept.attributes[:EXPLAINED_ATTRIBUTES]
        parts = (
            [together] if len(leading) == 1 else [part([attribute], min(first, FEW_TRIALS)) for attribute in leading]
        )
        figures = {
            "parts": sorted(filter(None, parts), key=lambda one: -one.share),
            "unexplained": 1 - together.share if together else 1.0,
        }
        test.finding = test.finding.model_copy(update=figures)

    def _experiment(self, design: Design, fixed: int | None) -> Experiment:
        return Experiment(self.classify, design.edit, planned_sizes(len(design.edit), fixed), self.run.task)

    def _share(self, concept: Concept, scored: ScoredImages) -> float | None:
        if concept.look:
            return concept.share if scored is self.images.splits[-1] else None
        if not concept.attributes:
            return None
        has = self.images.presence.has(scored.predictions, concept.attributes)
        return share(has[scored.predictions.about(concept.class_index).classes == concept.class_index])

    def _example(self, test: _Test) -> Example:
        trial = test.experiment.typical_trial(test.concept.class_index)
        example = test.experiment.example(trial, test.concept.class_index)
        if test.concept.region != "outside":
            return example
        # The swap also spared the host's subject, but that outline would make no sense on the donor.
        donor = test.design.donors[test.design.edit.donors[trial]]
        return replace(example, mask=~self.subject.masks(donor[None])[0, 0])

    def _is_constant(self) -> bool:
        """Images of one class rightly get one answer, so then the training images decide."""
        audited = self.images.audited.predictions
        is_one_class = bool((audited.labels >= 0).all()) and len(audited.labels.unique()) == 1
        predictions = self.images.predictions if is_one_class else audited
        answers = predictions.answers(len(self.run.classes))
        return bool((answers == answers[0]).all())

    def _shown_subjects(self) -> list[tuple[Tensor, Tensor]]:
        rows = self.images.balanced(SHOWN_SUBJECTS, among=self.subject.covered)[:SHOWN_SUBJECTS]
        return list(zip(self.images.pixels(rows).cpu(), self.subject.masks(rows)[:, 0], strict=True))

    def _patches(self, tests: list[_Test]) -> dict[int, Patches]:
        """Of the first marks, so that a name given to one can be tested on any later model."""
        patches: dict[int, Patches] = {}
        for test in tests:
            mark = test.design.mark
            stand_ins = test.design.stand_ins
            if mark and stand_ins is not None and len(patches) < SHOWN_FINDINGS:
                pixels, others = (self.images.pixels(rows[:PATCHES]) for rows in (mark.rows, stand_ins))
                patches[test.finding.concept] = Patches.of(pixels, mark.masks[:PATCHES], others)
        return patches


def concepts_of(run: Run, images: ImageSet) -> Concepts:
    """Those of the stored audit, or else found now with no experiment and no download."""
    if stored := stored_audit(run, images) or stored_audit(run):
        return stored.concepts
    pooled = AuditImages.of(run, images)
    return find_concepts(run, pooled, find_subject(run, pooled, None, download=False))


def _without_marks(concept: Concept, earlier: list[_Test]) -> Concept:
    """Surroundings and subjects are tested without the proven marks, so that each thing has one figure."""
    marks = [test.concept for test in earlier if test.concept.region == "mark" and test.finding.proven]
    without = [attribute for mark in marks for attribute in mark.attributes]
    return concept.model_copy(update={"without": without}) if concept.kind != "mark" else concept


def _leave_out(test: _Test, cause: LeftOut) -> None:
    figures = dict.fromkeys(("effect", "interval", "turned", "control", "shift", "shift_interval", "area"))
    test.finding = test.finding.model_copy(update=figures | {"left_out": cause, "images": len(test.experiment)})
