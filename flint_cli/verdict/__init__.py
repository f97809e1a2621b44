"""What analyses return, and the one verdict on all of it. Nothing here looks at an image."""

# ruff: noqa: F401
from flint_cli.verdict.decisions import Entry, decided, decisions_for, entry_on, read_review, review_path, set_decisions
from flint_cli.verdict.finding import Decision, Doubt, Finding, Sources, worst_first
from flint_cli.verdict.outcome import Verdict, verdict
from flint_cli.verdict.registry import Alert, Analysis, Context, Fact, PageSection, Result, all_measures, analyse
