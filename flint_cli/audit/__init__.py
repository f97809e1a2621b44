"""What the classifier relies on, proven on the classifier itself. docs/audit.md describes the method."""

from flint_cli.audit.auditor import AuditOptions, Auditor, concepts_of
from flint_cli.audit.concepts import Concept, Concepts
from flint_cli.audit.doubts import Doubt
from flint_cli.audit.findings import Finding, Limit
from flint_cli.audit.result import Audit
from flint_cli.audit.review import reviewed
from flint_cli.audit.stored import store_audit, stored_audit

__all__ = [
    "Audit",
    "AuditOptions",
    "Auditor",
    "Concept",
    "Concepts",
    "Doubt",
    "Finding",
    "Limit",
    "concepts_of",
    "reviewed",
    "store_audit",
    "stored_audit",
]
