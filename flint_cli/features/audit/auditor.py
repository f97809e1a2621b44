"""Running an audit: list the cues, test each on the classifier, and explain what was proven."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from flint_cli.cues import Background, Bench, Cue, Cues, CueTest, MarkCue, SubjectSwap, find_cues
from flint_cli.cues.traits.description import embedder_for
from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.vectors import Embedder
from flint_cli.experiment import FEW_TRIALS, Measurement
from flint_cli.experiment.judge import is_settled, is_spoilt, judge
from flint_cli.features.audit.doubts import Coverage
from flint_cli.features.audit.evidence import Evidence, evidence_shares, suspected_classes
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.traits import MOST_CLASSES, Traits, describe, find_traits, worst_classes
from flint_cli.gates import Gate
from flint_cli.regions.patches import PATCHES, Patches
from flint_cli.run.cache import provenance
from flint_cli.run.scored import score_images
from flint_cli.support import hub
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.files import value_digest
from flint_cli.support.progress import log, track
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.statistics import share
from flint_cli.verdict import Finding, Sources, worst_first
from flint_cli.verdict.requirements import is_open, kinds_of

# Cues of each region that are tried, in this order. The caps bind only with many classes.
MOST_CUES = {"mark": 100, "image": 100, "object": 100, "outside": 100, "inside": 50}
# So many are tried however late it is, so that there is a verdict.
FOREMOST = 3
SHOWN_FINDINGS = 12
SHOWN_SUBJECTS = 8
# Of so many backgrounds, each leading attribute is also tried alone.
EXPLAINED_SINGLY = 3


@dataclass(frozen=True)
class Effort:
    """`trials` fixes the images per test, and `everything` lifts the caps.

    Each of the `gates` comes with any attributes that it names. What it is about is tested whatever the caps and the
    `deadline`, and for as long as it is in doubt.
    """

    trials: int | None = None
    everything: bool = False
    gates: Sequence[tuple[Gate, list[int]]] = ()
    deadline: Deadline = NEVER

    @property
    def digest(self) -> str:
        return value_digest([self.trials, self.everything, [(gate.text, named) for gate, named in self.gates]])

    def gates_on(self, cue: Cue) -> list[Gate]:
        kind = "context" if cue.kind == "unknown" else cue.kind
        return [gate for gate, named in self.gates if kind in kinds_of(gate) or set(named) & set(cue.attributes)]

    def requires(self, cue: Cue) -> bool:
        """A gate on marks needs the backgrounds too, as a mark may lie there that has no attribute."""
        gates_marks = any("mark" in kinds_of(gate) for gate, _ in self.gates)
        return bool(self.gates_on(cue)) or (gates_marks and isinstance(cue, Background))


class Auditor:
    """Labelled images from the `field` serve as counter-examples. `phrases` are the user's own, with their texts."""

    def __init__(
        self, bench: Bench, effort: Effort, field: ImageSet | None = None, phrases: dict[str, str] | None = None
    ):
        self.field = field
        self.phrases = phrases or {}
        self.bench = bench
        self.run = bench.run
        self.images = bench.images
        self.effort = effort
        self.tests: dict[int, CueTest] = {}

    def audit(self) -> Audit:
        """The findings, with no single attributes tested and no gates."""
        found = find_cues(self.bench)
        known = on_rank_zero(lambda: found)  # Devices may round differently, and all must go on with the same.
        evidence = evidence_shares(self.run, self.images.audited, known)
        tested = worst_first(self._explained(worst_first(self._test_all(known, evidence))))
        traits = self._traits(len(known.cues))
        shown = [one.number for one in tested if one.found and one.ruling != "cleared"][:SHOWN_FINDINGS]
        return Audit(
            run=self.run,
            provenance=provenance(self.run, self.images.audited.images),
            coverage=self._coverage(traits),
            cues=known,
            tested=worst_first(tested + traits.findings),
            traits=traits.scores,
            trait_pixels=traits.pixels,
            evidence=evidence,
            subjects=self._shown_subjects(),
            examples={
                number: self.tests[number].experiment.example(self.tests[number].cue.class_index) for number in shown
            },
            patches=self._patches(tested),
        )

    def test(self, cue: Cue, number: int = -1, suspects: int = 1, deadline: Deadline = NEVER) -> Finding:
        """Significance is corrected for the number of `suspects`."""
        gates = self.effort.gates_on(cue)
        only_informs = not cue.is_suspect and not gates
        test = CueTest(self.bench, cue, suspects, self.effort.trials or (FEW_TRIALS if only_informs else None))

        def is_in_doubt(found: Measurement) -> bool:
            if isinstance(cue, Background) and cue.kind == "unknown":
                return False  # No number of trials can tell whether it is the subject.
            is_gated = any(is_open(gate, found, cue.limits) for gate in gates)
            return is_gated or (cue.is_suspect and not is_settled(found, cue.limits))

        self.tests[number] = test.run(is_in_doubt, deadline)
        if test.is_cut_short and not (test.found and judge(test.found, cue.limits) == "proven"):
            return Finding(cue=cue, number=number, available=test.experiment.tried, left_out="time")
        return Finding(
            cue=cue, number=number, available=len(test.experiment.design), found=test.found, sources=self._sources(test)
        )

    def _test_all(self, known: Cues, evidence: list[Evidence]) -> list[Finding]:
        """Marks, then backgrounds, then subjects; each with the most suspect classes first."""
        places = {c: place for place, c in enumerate(suspected_classes(evidence))}
        numbered = sorted(enumerate(known.cues), key=lambda pair: places[pair[1].class_index])
        suspects = sum(cue.is_suspect for cue in known.cues)
        deadline = self.effort.deadline
        findings: list[Finding] = []
        for region, most in MOST_CUES.items():
            group = [(number, _without_marks(cue, findings)) for number, cue in numbered if cue.region == region]
            for place, (number, cue) in enumerate(track(group, "Testing the classifier", len(group))):
                is_required = self.effort.requires(cue)
                if place >= most and not (self.effort.everything or is_required):
                    finding = Finding(cue=cue, number=number, left_out="cap")
                elif len(findings) >= FOREMOST and not is_required and deadline.left() <= 0:
                    finding = Finding(cue=cue, number=number, left_out="time")
                else:
                    finding = self.test(cue, number, suspects, NEVER if is_required else deadline)
                if finding.is_shortcut:
                    log.info(f"Proven: {finding.title(self.run)}.")
                findings.append(finding)
        return [finding for finding in findings if not self._only_cuts_the_subject(finding)]

    @cached_property
    def embedder(self) -> Embedder | None:
        return embedder_for(self.run, self.bench.download)

    def _traits(self, first_number: int) -> Traits:
        is_required = any("trait" in kinds_of(gate) for gate, _ in self.effort.gates)
        if not is_required and self.effort.deadline.left() <= 0:
            return Traits(skipped_classes=len(self.run.classes), is_late=True)
        classes = worst_classes(self.run, self.images.audited)
        classes = sorted(classes if is_required or self.effort.everything else classes[:MOST_CLASSES])
        audited, *training = self.images.splits
        field = [score_images(self.run, self.field)] if self.field else []
        described = describe(self.run, [audited, *field, *training], self.embedder, self.phrases, classes)
        found = find_traits(*described, classes, first_number)
        return on_rank_zero(lambda: found)

    def _only_cuts_the_subject(self, finding: Finding) -> bool:
        """Where the frame is all subject, a band whose mere seam turns the answers has nothing to show."""
        is_band = isinstance(finding.cue, Background) and self.bench.subject.source.fills_frame
        return is_band and finding.found is not None and is_spoilt(finding.found)

    def _explained(self, findings: list[Finding]) -> list[Finding]:
        """With the attributes' part in each proven background."""
        explained = []
        count = 0
        for finding in findings:
            cue = finding.cue
            has_time = self.effort.requires(cue) or self.effort.deadline.left() > 0
            if isinstance(cue, Background) and finding.proven and has_time:
                test = self.tests[finding.number]
                cue = cue.explained(self.bench, test.experiment, test.measure, singly=count < EXPLAINED_SINGLY)
                count += 1
            explained.append(finding.model_copy(update={"cue": cue}))
        return explained

    def _sources(self, test: CueTest) -> Sources:
        images = self.images
        training = next((scored for scored in images.splits if scored.split == "train"), None)
        donors = test.experiment.design.donors
        return Sources(
            split=images.splits[-1].split if donors is None else images.split(donors[:FEW_TRIALS]),
            hosts=images.split(test.experiment.design.hosts[: test.experiment.tried]),
            share=test.cue.share_in(self.bench, images.audited),
            train_share=test.cue.share_in(self.bench, training) if training else None,
        )

    def _coverage(self, traits: Traits) -> Coverage:
        audited = self.images.audited.predictions
        # Images of one class rightly get one answer, so then the training images decide.
        is_one_class = bool((audited.labels >= 0).all()) and len(audited.labels.unique()) == 1
        answers = (self.images.predictions if is_one_class else audited).answers(len(self.run.classes))
        lacks_embedder = traits.searched and self.embedder is None and not self.run.manifest.has_small_images
        lacks = {hub.DINO: self.bench.subject.source.lacked_model, hub.SIGLIP: lacks_embedder}
        return Coverage(
            images=len(audited),
            is_constant=bool((answers == answers[0]).all()),
            fidelity=share(audited.interpreted == audited.predicted) or 0,
            subject=self.bench.subject.source,
            lacked=[model for model, is_lacked in lacks.items() if is_lacked],
            searched_traits=traits.searched,
            skipped_classes=traits.skipped_classes,
            was_late=traits.is_late,
            phrases=self.phrases,
            effort=self.effort.digest,
            trials=self.effort.trials,
        )

    def _shown_subjects(self) -> list[tuple[Tensor, Tensor]]:
        subject = self.bench.subject
        if subject.source.fills_frame:
            return []
        rows = self.images.balanced(SHOWN_SUBJECTS, among=subject.covered)[:SHOWN_SUBJECTS]
        rows = rows[subject.is_trusted(rows)]
        return list(zip(self.images.pixels(rows).cpu(), subject.masks(rows)[:, 0], strict=True)) if len(rows) else []

    def _patches(self, findings: list[Finding]) -> dict[int, Patches]:
        """Of the first marks, so that a name given to one can be tested on any later model."""
        marks = [(one.number, one.cue) for one in findings if isinstance(one.cue, MarkCue)][:SHOWN_FINDINGS]
        return {number: patches for number, cue in marks if (patches := cue.patches(self.bench, PATCHES))}


def _without_marks(cue: Cue, earlier: list[Finding]) -> Cue:
    """Backgrounds and subjects are tested without the proven marks, so that each thing has one figure."""
    if not isinstance(cue, Background | SubjectSwap):
        return cue
    marks = [finding for finding in earlier if isinstance(finding.cue, MarkCue) and finding.proven]
    return cue.model_copy(update={"without": [attribute for mark in marks for attribute in mark.attributes]})
