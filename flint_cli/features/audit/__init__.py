"""What the classifier relies on, proven on the classifier itself. docs/audit.md describes the method."""

from flint_cli.features.audit.auditor import concepts_of
from flint_cli.features.audit.cache import current_audit
from flint_cli.features.audit.carried import CarriedName, Tag, read_carried, write_carried
from flint_cli.features.audit.concepts import Concept, Concepts
from flint_cli.features.audit.edits import Designer
from flint_cli.features.audit.evidence import Evidence
from flint_cli.features.audit.findings import EFFECT_LIMIT, SHIFT_LIMIT, Decision, Finding
from flint_cli.features.audit.gates import AUDIT_MEASURES, is_audit_gate, scope_of
from flint_cli.features.audit.images import AuditImages
from flint_cli.features.audit.marks.frames import frame_masks, has_frame
from flint_cli.features.audit.output.files import EVIDENCE_HEADINGS, FINDING_HEADINGS, HOW_TO_READ, AuditOutput
from flint_cli.features.audit.output.words import (
    SPLIT_WORDS,
    UNTESTED,
    answer_word,
    described,
    explanation,
    left_out_of_audit,
    outcome_word,
    proof,
    reliance_sentence,
    subject_sentence,
    thing,
    title,
)
from flint_cli.features.audit.pairs import Pair
from flint_cli.features.audit.patches import PATCHES, Patches, as_bytes, is_same_mark
from flint_cli.features.audit.reliance import Reliance, Tried, cue_edit, try_edit
from flint_cli.features.audit.request import AuditRequest, audit, audit_of
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.review import Entry, add_decisions, identity, read_review, review_path, reviewed
from flint_cli.features.audit.stored import stored_audit
from flint_cli.features.audit.subject import Subject, find_subject

__all__ = [
    "AUDIT_MEASURES",
    "EFFECT_LIMIT",
    "EVIDENCE_HEADINGS",
    "FINDING_HEADINGS",
    "HOW_TO_READ",
    "PATCHES",
    "SHIFT_LIMIT",
    "SPLIT_WORDS",
    "UNTESTED",
    "Audit",
    "AuditImages",
    "AuditOutput",
    "AuditRequest",
    "CarriedName",
    "Concept",
    "Concepts",
    "Decision",
    "Designer",
    "Entry",
    "Evidence",
    "Finding",
    "Pair",
    "Patches",
    "Reliance",
    "Subject",
    "Tag",
    "Tried",
    "add_decisions",
    "answer_word",
    "as_bytes",
    "audit",
    "audit_of",
    "concepts_of",
    "cue_edit",
    "current_audit",
    "described",
    "explanation",
    "find_subject",
    "frame_masks",
    "has_frame",
    "identity",
    "is_audit_gate",
    "is_same_mark",
    "left_out_of_audit",
    "outcome_word",
    "proof",
    "read_carried",
    "read_review",
    "reliance_sentence",
    "review_path",
    "reviewed",
    "scope_of",
    "stored_audit",
    "subject_sentence",
    "thing",
    "title",
    "try_edit",
    "write_carried",
]
