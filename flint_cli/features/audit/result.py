"""An audit's results."""

from dataclasses import dataclass, field

from torch import Tensor

from flint_cli.experiment import Example
from flint_cli.features.audit.concepts import Concept, Concepts
from flint_cli.features.audit.doubts import Doubt, find_doubts
from flint_cli.features.audit.evidence import Evidence
from flint_cli.features.audit.findings import Finding
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.patches import Patches
from flint_cli.features.audit.subject import SubjectSource
from flint_cli.gates import GateResult
from flint_cli.run.results import Provenance
from flint_cli.run.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """`tested` has a finding for every concept, worst first. `examples` and a mark's `patches` go by its `concept`.

    A classifier that `is_constant` gave all `images` one answer. The interpreter agreed on the share `fidelity`.
    `subjects` are a few images (C, H, W) with their masks (H, W). The cap left `unpaired_classes` out of `pairs`.
    An audit that an earlier release stored has no `subject`. `trials` is set if their number was fixed.
    """

    run: Run
    provenance: Provenance
    images: int
    is_constant: bool
    fidelity: float
    subject: SubjectSource | None
    subjects: list[tuple[Tensor, Tensor]]
    concepts: Concepts
    tested: list[Finding]
    examples: dict[int, Example]
    patches: dict[int, Patches]
    evidence: list[Evidence]
    pairs: list[Pair]
    rare_pairs: list[RarePair]
    unpaired_classes: int
    trials: int | None = None
    gates: list[GateResult] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.proven or finding.is_shortcut]

    @property
    def shortcuts(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.is_shortcut]

    @property
    def accepted(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.decision == "accepted" and not finding.is_cleared]

    @property
    def reviewable(self) -> list[Finding]:
        """What a person may accept or reject, in an order that their decisions do not change."""
        chosen = [one for one in self.tested if one.is_suspect and one.effect is not None and not one.is_cleared]
        return sorted(chosen, key=lambda finding: (not finding.proven, -finding.size, finding.concept))

    @property
    def undecided(self) -> list[Finding]:
        """Suspects that were tried, and neither proven nor bounded under the limits."""
        return [finding for finding in self.reviewable if not finding.proven and not finding.is_shortcut]

    @property
    def cleared(self) -> list[Finding]:
        """Suspects that are bounded under the limits, and subjects that were not shown to sway the classifier."""
        tried = [finding for finding in self.tested if not finding.proven and finding.effect is not None]
        return [finding for finding in tried if finding.is_cleared or not finding.is_suspect]

    @property
    def unmeasured(self) -> list[Finding]:
        return [finding for finding in self.tested if finding.effect is None]

    @property
    def doubts(self) -> list[Doubt]:
        """What stands between these results and an all-clear, apart from shortcuts."""
        return find_doubts(self.tested, self.subject, self.is_constant, self.fidelity)

    def concept(self, finding: Finding) -> Concept:
        return self.concepts.concepts[finding.concept]
