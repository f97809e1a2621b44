"""An audit's results."""

from dataclasses import dataclass, field

from torch import Tensor

from flint_cli.cues import Cues
from flint_cli.experiment import Example
from flint_cli.features.audit.doubts import Coverage, find_doubts, in_review_order
from flint_cli.features.audit.evidence import Evidence
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.traits import TraitScores
from flint_cli.gates import GateResult
from flint_cli.output.plain_words import counted
from flint_cli.regions.masks import SubjectSource
from flint_cli.regions.patches import Patches
from flint_cli.run.cache import Cache, Provenance
from flint_cli.run.run import Run
from flint_cli.verdict import Doubt, Finding

CAUSES = {"cap": "as there are so many; flint audit --all tries them", "time": "for want of time"}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`tested` has a finding for every cue, worst first. `examples`, `patches` and `trait_pixels` go by its `number`.

    `subjects` are a few images (C, H, W) with their masks (H, W). The cap left `unpaired_classes` out of `pairs`.
    `cache` is its place in the run, if it is not stored there yet.
    """

    run: Run
    provenance: Provenance
    coverage: Coverage
    cues: Cues
    tested: list[Finding]
    evidence: list[Evidence]
    subjects: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    examples: dict[int, Example] = field(default_factory=dict)
    patches: dict[int, Patches] = field(default_factory=dict)
    traits: TraitScores = field(default_factory=TraitScores)
    trait_pixels: dict[int, list[Tensor]] = field(default_factory=dict)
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
