"""Running an audit: list the cues, test each on the classifier, and explain what was proven."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

from torch import Tensor

from flint_cli.cues import Background, Bench, Cue, Cues, CueTest, MarkCue, SubjectSwap, find_cues
from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.vectors import Embedder, embedder_for
from flint_cli.experiment import FEW_TRIALS, ImagePool, Measurement
from flint_cli.experiment.judge import is_settled, is_spoilt
from flint_cli.features.audit.doubts import Coverage
from flint_cli.features.audit.result import Audit, Evidence, evidence_shares, suspected_classes
from flint_cli.features.audit.traits import MOST_CLASSES, TraitScores, find_traits, worst_classes
from flint_cli.gates import Gate
from flint_cli.regions.patches import PATCHES, as_bytes
from flint_cli.run.cache import provenance
from flint_cli.run.run import Run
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
class AuditRequest:
    """`trials`, `pairs`, `everything`, `subject` and `review` are the flags of `flint audit`.

    Without `download`, a helper model is used only if it is cached. What a gate needs is done whatever the `deadline`.
    Unless the new audit is `kept`, it replaces the run's only when it is saved there.
    Labelled `field_images` serve as counter-examples. Without `phrases`, those of the stored audit are used.
    """

    require: Sequence[str] = ()
    trials: int | None = None
    pairs: bool = False
    everything: bool = False
    subject: str | None = None
    review: Path | None = None
    download: bool = True
    deadline: Deadline = NEVER
    kept: bool = True
    field_images: ImageSet | None = None
    phrases: dict[str, str] | None = None


class Auditor:
    """Each of the `gates` comes with any attributes that it names.

    What a gate is about is tested whatever the caps and the deadline, and for as long as it is in doubt.
    """

    def __init__(self, run: Run, images: ImageSet, request: AuditRequest, gates: list[tuple[Gate, list[int]]]):
        self.run = run
        self.images = images
        self.request = request
        self.gates = gates
        self.gated_kinds = {kind for gate, _ in gates for kind in kinds_of(gate)}
        self.effort = value_digest([request.trials, request.everything, [(gate.text, named) for gate, named in gates]])
        self.tests: dict[int, CueTest] = {}

    @cached_property
    def bench(self) -> Bench:
        return Bench(self.run, ImagePool.of(self.run, self.images), self.request.subject, self.request.download)

    @cached_property
    def embedder(self) -> Embedder | None:
        return embedder_for(self.run, self.request.download)

    def audit(self) -> Audit:
        """The findings, with no single attributes tested and no gates."""
        found = find_cues(self.bench)
        known = on_rank_zero(lambda: found)  # Devices may round differently, and all must go on with the same.
        evidence = evidence_shares(self.run, self.bench.images.audited.predictions, known)
        tested = self._explained(worst_first(self._test_all(known, evidence)))
        classes = self._trait_classes()
        traits, scores, pictures = self._traits(classes, len(known.cues)) if classes else ([], TraitScores(), {})
        return Audit(
            run=self.run,
            provenance=provenance(self.run, self.images),
            coverage=self._coverage(classes, searched=bool(scores.images)),
            cues=known,
            tested=worst_first(tested + traits),
            evidence=evidence,
            pictures=pictures | self._pictures(tested),
            traits=scores,
        )

    def test(self, cue: Cue, number: int = -1, suspects: int = 1, deadline: Deadline = NEVER) -> Finding:
        """Significance is corrected for the number of `suspects`."""
        gates = self._gates_on(cue)
        only_informs = not cue.is_suspect and not gates
        test = CueTest(self.bench, cue, suspects, self.request.trials or (FEW_TRIALS if only_informs else None))

        def is_in_doubt(found: Measurement) -> bool:
            if isinstance(cue, Background) and cue.kind == "unknown":
                return False  # No number of trials can tell whether it is the subject.
            is_gated = any(is_open(gate, found, cue.limits) for gate in gates)
            return is_gated or (cue.is_suspect and not is_settled(found, cue.limits))

        self.tests[number] = test.run(is_in_doubt, deadline)
        pool, design, tried = self.bench.images, test.experiment.design, test.experiment.tried
        sources = Sources(
            split=pool.training.split if design.donors is None else pool.split(design.donors[:FEW_TRIALS]),
            hosts=pool.split(design.hosts[:tried]),
            share=cue.share_in(self.bench, pool.audited),
            train_share=cue.share_in(self.bench, pool.training) if pool.training.split == "train" else None,
        )
        finding = Finding(cue=cue, number=number, available=len(design), found=test.found, sources=sources)
        is_unfinished = test.is_cut_short and not finding.proven
        return Finding(cue=cue, number=number, available=tried, left_out="time") if is_unfinished else finding

    def _gates_on(self, cue: Cue) -> list[Gate]:
        kind = "context" if cue.kind == "unknown" else cue.kind
        return [gate for gate, named in self.gates if kind in kinds_of(gate) or set(named) & set(cue.attributes)]

    def _is_required(self, cue: Cue) -> bool:
        """A gate on marks needs the backgrounds too, as a mark may lie there that has no attribute."""
        return bool(self._gates_on(cue)) or ("mark" in self.gated_kinds and isinstance(cue, Background))

    def _test_all(self, known: Cues, evidence: list[Evidence]) -> list[Finding]:
        """Marks, then backgrounds, then subjects; each with the most suspect classes first."""
        places = {c: place for place, c in enumerate(suspected_classes(evidence))}
        numbered = sorted(enumerate(known.cues), key=lambda pair: places[pair[1].class_index])
        suspects = sum(cue.is_suspect for cue in known.cues)
        findings: list[Finding] = []
        for region, most in MOST_CUES.items():
            group = [(number, _without_marks(cue, findings)) for number, cue in numbered if cue.region == region]
            for place, (number, cue) in enumerate(track(group, "Testing the classifier", len(group))):
                is_required = self._is_required(cue)
                deadline = NEVER if is_required else self.request.deadline
                if place >= most and not (self.request.everything or is_required):
                    finding = Finding(cue=cue, number=number, left_out="cap")
                elif len(findings) >= FOREMOST and not is_required and deadline.left() <= 0:
                    finding = Finding(cue=cue, number=number, left_out="time")
                else:
                    finding = self.test(cue, number, suspects, deadline)
                if finding.is_shortcut:
                    log.info(f"Proven: {finding.title(self.run)}.")
                findings.append(finding)
        if not self.bench.subject.source.fills_frame:
            return findings
        # Where the frame is all subject, a band whose mere seam turns the answers has nothing to show.
        return [one for one in findings if not (isinstance(one.cue, Background) and one.found and is_spoilt(one.found))]

    def _explained(self, findings: list[Finding]) -> list[Finding]:
        """With the attributes' part in each proven background."""
        cues: dict[int, Cue] = {}
        for finding in findings:
            cue = finding.cue
            has_time = self._is_required(cue) or self.request.deadline.left() > 0
            if isinstance(cue, Background) and finding.proven and has_time:
                test = self.tests[finding.number]
                singly = len(cues) < EXPLAINED_SINGLY
                cues[finding.number] = cue.explained(self.bench, test.experiment, test.measure, singly)
        return [one.model_copy(update={"cue": cues.get(one.number, one.cue)}) for one in findings]

    def _trait_classes(self) -> list[int]:
        """Those to look for traits in. There are none if it is too late."""
        classes = worst_classes(self.run, self.bench.images.audited)
        if "trait" in self.gated_kinds:
            return sorted(classes)
        most = None if self.request.everything else MOST_CLASSES
        return sorted(classes[:most]) if self.request.deadline.left() > 0 else []

    def _traits(self, classes: list[int], first_number: int) -> tuple[list[Finding], TraitScores, dict[str, Tensor]]:
        audited, *training = self.bench.images.splits
        field = [score_images(self.run, self.request.field_images)] if self.request.field_images else []
        bench = Bench(self.run, ImagePool([audited, *field, *training]))
        found = find_traits(bench, self.embedder, self.request.phrases or {}, classes, first_number)
        return on_rank_zero(lambda: found)

    def _coverage(self, classes: list[int], searched: bool) -> Coverage:
        """Traits were to be looked for in the `classes`, which may have had too few images to be `searched`."""
        pool, subject = self.bench.images, self.bench.subject.source
        audited = pool.audited.predictions
        # Images of one class rightly get one answer, so then the training images decide.
        is_one_class = bool((audited.labels >= 0).all()) and len(audited.labels.unique()) == 1
        answers = (pool.predictions if is_one_class else audited).answers(len(self.run.classes))
        lacks_embedder = searched and self.embedder is None and not self.run.manifest.has_small_images
        return Coverage(
            images=len(audited),
            is_constant=bool((answers == answers[0]).all()),
            fidelity=share(audited.interpreted == audited.predicted) or 0,
            subject=subject,
            lacked=list(compress([hub.DINO, hub.SIGLIP], [subject.lacked_model, lacks_embedder])),
            searched_traits=searched,
            skipped_classes=len(self.run.classes) - len(classes) if searched or not classes else 0,
            was_late=not classes,
            phrases=self.request.phrases or {},
            effort=self.effort,
            trials=self.request.trials,
        )

    def _pictures(self, tested: list[Finding]) -> dict[str, Tensor]:
        """Typical trials, some subjects, and the first marks, whose names can then be tested on any later model."""
        pool, subject = self.bench.images, self.bench.subject
        shown = {}
        for one in [one for one in tested if one.found and one.ruling != "cleared"][:SHOWN_FINDINGS]:
            shown[f"example.{one.number}"] = vars(self.tests[one.number].experiment.example(one.cue.class_index))
        for number, cue in [(one.number, one.cue) for one in tested if isinstance(one.cue, MarkCue)][:SHOWN_FINDINGS]:
            if patches := cue.patches(self.bench, PATCHES):
                shown[f"patches.{number}"] = vars(patches)
        if not subject.source.fills_frame:
            rows = pool.balanced(SHOWN_SUBJECTS, among=subject.covered)[:SHOWN_SUBJECTS]
            for number, row in enumerate(rows[subject.is_trusted(rows), None]):
                shown[f"subject.{number}"] = {"pixels": pool.pixels(row)[0], "mask": subject.masks(row)[0, 0]}
        parts = {f"{name}.{part}": tensor for name, own in shown.items() for part, tensor in own.items()}
        return {name: as_bytes(part) if part.dim() == 3 else part for name, part in parts.items()}


def _without_marks(cue: Cue, earlier: list[Finding]) -> Cue:
    """Backgrounds and subjects are tested without the proven marks, so that each thing has one figure."""
    if not isinstance(cue, Background | SubjectSwap):
        return cue
    marks = [finding for finding in earlier if isinstance(finding.cue, MarkCue) and finding.proven]
    return cue.model_copy(update={"without": [attribute for mark in marks for attribute in mark.attributes]})
