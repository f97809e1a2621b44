"""What the classifier relies on, proven on the classifier itself. docs/method.md describes the method."""

# ruff: noqa: F401
from flint_cli.features.audit.analysis import audit, cues_of, current_audit
from flint_cli.features.audit.auditor import AuditRequest
from flint_cli.features.audit.doubts import in_review_order
from flint_cli.features.audit.output import (
    EVIDENCE_HEADINGS,
    FINDING_HEADINGS,
    HOW_TO_READ,
    AuditOutput,
    trial_pictures,
)
from flint_cli.features.audit.pairs import Pair
from flint_cli.features.audit.requirements import names_nothing
from flint_cli.features.audit.result import Audit, stored_audit
