"""An audit's results, and their one file, from which the report and a repair take them."""

from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

from flint_cli.cues import Cues
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import FEWEST_IMAGES, Example
from flint_cli.features.audit.doubts import Coverage, find_doubts, in_review_order
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.traits import TraitScores
from flint_cli.gates import GateResult
from flint_cli.output.plain_words import counted
from flint_cli.regions.masks import SubjectSource
from flint_cli.regions.patches import Patches
from flint_cli.run.cache import Cache, Provenance, Stored, provenance
from flint_cli.run.old_audits import read_old_audit
from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.support.records import Record
from flint_cli.verdict import Doubt, Finding

CAUSES = {"cap": "as there are so many; flint audit --all tries them", "time": "for want of time"}


class Evidence(Record):
    """Shares of what lifts a class above the others in g, over the `images` that f gives it; None for too few."""

    class_name: str
    context: float | None
    mark: float | None
    images: int


def evidence_shares(run: Run, predictions: Predictions, known: Cues) -> list[Evidence]:
    head = run.model.head.detach().cpu()
    # A weight that every class shares is evidence for none.
    lift = (head - head.mean(1, keepdim=True) * run.task.has_one_answer).clamp_min(0)
    attributes = known.of_kind("context"), known.of_kind("mark")
    rows = []
    for c, name in enumerate(run.classes):
        activations = predictions.activations[predictions.about(c).predicted == c]
        votes = activations.sum(0) * lift[:, c]
        is_measured = len(activations) >= FEWEST_IMAGES and votes.sum() > 0
        context, mark = (float(votes[own].sum() / votes.sum()) if is_measured else None for own in attributes)
        rows.append(Evidence(class_name=name, context=context, mark=mark, images=len(activations)))
    return rows


def suspected_classes(evidence: list[Evidence]) -> list[int]:
    """Those that take most of their evidence from marks and context first, and then those with most images."""

    def suspicion(c: int) -> tuple[float, int]:
        return (evidence[c].mark or 0) + (evidence[c].context or 0), evidence[c].images

    return sorted(range(len(evidence)), key=suspicion, reverse=True)


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`tested` has a finding for every cue, worst first. The cap left `unpaired_classes` out of `pairs`.

    `pictures` are named GROUP.NUMBER.PART, and their pixels are uint8. `cache` is its place, if it is not stored yet.
    """

    run: Run
    provenance: Provenance
    coverage: Coverage
    cues: Cues
    tested: list[Finding]
    evidence: list[Evidence]
    pictures: dict[str, Tensor] = field(default_factory=dict)
    traits: TraitScores = field(default_factory=TraitScores)
    pairs: list[Pair] = field(default_factory=list)
    rare_pairs: list[RarePair] = field(default_factory=list)
    unpaired_classes: int = 0
    gates: list[GateResult] = field(default_factory=list)
    cache: Cache | None = None

    @property
    def images(self) -> int:
        return self.coverage.images

    @property
    def subject(self) -> SubjectSource | None:
        return self.coverage.subject

    def shown(self, group: str) -> dict[int, dict[str, Tensor]]:
        """The parts of each picture of a group, by its number, which as a rule is its finding's."""
        found: dict[int, dict[str, Tensor]] = {}
        for name, tensor in sorted(self.pictures.items()):
            own, number, part = name.split(".")
            if own == group:
                found.setdefault(int(number), {})[part] = tensor
        return found

    @property
    def subjects(self) -> list[tuple[Tensor, Tensor]]:
        """A few images (C, H, W) with their masks (H, W)."""
        return [(parts["pixels"] / 255, parts["mask"]) for parts in self.shown("subject").values()]

    @cached_property
    def examples(self) -> dict[int, Example]:
        return {
            number: Example(**{name: part / 255 if part.dim() == 3 else part for name, part in parts.items()})
            for number, parts in self.shown("example").items()
        }

    @property
    def patches(self) -> dict[int, Patches]:
        return {number: Patches(**parts) for number, parts in self.shown("patches").items()}

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.proven or finding.is_shortcut]

    @property
    def shortcuts(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.is_shortcut]

    @property
    def accepted(self) -> list[Finding]:
        return [finding for finding in self.reviewable if finding.decision == "accepted"]

    @property
    def reviewable(self) -> list[Finding]:
        return in_review_order(self.tested)

    @property
    def undecided(self) -> list[Finding]:
        """Suspects that were tried, and neither proven nor bounded under the limits."""
        return [finding for finding in self.reviewable if not finding.proven and not finding.is_shortcut]

    @property
    def cleared(self) -> list[Finding]:
        """Suspects that are bounded under the limits, and subjects that were not shown to sway the classifier."""
        return [one for one in self.tested if one.found and not one.proven and not one.is_reviewable]

    @property
    def unmeasured(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.found is None and not finding.is_reviewable]

    @property
    def doubts(self) -> list[Doubt]:
        """What stands between these results and an all-clear, apart from shortcuts."""
        return find_doubts(self.run, self.tested, self.coverage)

    @property
    def has_measured(self) -> bool:
        return all(doubt.cause != "not_checked" for doubt in self.doubts)

    @property
    def left_out(self) -> list[str]:
        lines = []
        for cause, words in CAUSES.items():
            skipped = [finding.cue.is_suspect for finding in self.tested if finding.left_out == cause]
            counts = {"possible shortcut": skipped.count(True), "subject": skipped.count(False)}
            if things := [counted(count, noun) for noun, count in counts.items() if count]:
                lines.append(f"The audit did not try {' and '.join(things)}, {words}.")
        if self.coverage.skipped_classes:
            why = CAUSES["time" if self.coverage.was_late else "cap"]
            lines.append(f"Traits were not looked for in {self.coverage.skipped_classes:,} of the classes, {why}.")
        if self.unpaired_classes:
            classes = f"{self.unpaired_classes:,} of the classes"
            lines.append(f"Single attributes were not tested in {classes}, {CAUSES['cap']}.")
        return lines

    @property
    def subject_sentence(self) -> str:
        if self.subject and self.subject.fills_frame:
            return "These images show no background that flint could swap: the frame is all subject."
        return f"For the subject, flint took {self.subject.description}." if self.subject else ""


class _Figures(Record):
    coverage: Coverage
    cues: Cues
    tested: list[Finding]
    evidence: list[Evidence]
    traits: TraitScores = TraitScores()
    pairs: list[Pair]
    rare_pairs: list[RarePair]
    unpaired_classes: int = 0


def audit_cache(run: Run, images: ImageSet | str, inputs: object = None) -> Cache:
    """`inputs` are all that an audit of `images` depends on, apart from the run."""
    return Cache(run, "audit", images, inputs, folder="audit")


def store_audit(audit: Audit, cache: Cache) -> None:
    figures = _Figures(**{name: getattr(audit, name) for name in _Figures.model_fields})
    cache.write(figures, audit.pictures if audit.run.recipe.thumbnails else {})


def cached_audit(cache: Cache, fingerprint: str) -> Audit | None:
    """The audit of these very inputs."""
    return _audit(cache.run, fingerprint, cache.read(_Figures))


def stored_audit(run: Run, images: ImageSet | None = None, any_setup: bool = False) -> Audit | None:
    """The run's latest audit of `images`, or of its own test images, by any release. No gate may rest on it.

    With `any_setup`, one from before a change of settings or code will do: its outlines are as good.
    """
    fingerprint = run.manifest.data.fingerprints["test"] if images is None else images.fingerprint
    entry = audit_cache(run, fingerprint).latest(_Figures, any_setup)
    if entry is None and (old := read_old_audit(run, fingerprint, any_setup)):
        entry = Stored(_Figures.model_validate(old[0]), old[1])
    return _audit(run, fingerprint, entry)


def _audit(run: Run, fingerprint: str, entry: Stored[_Figures] | None) -> Audit | None:
    return Audit(run, provenance(run, fingerprint), pictures=entry.tensors, **dict(entry.record)) if entry else None
