"""Slices as the report words them, for a reader who does not yet know what an attribute is."""

from flint_cli.audit import Audit, Finding
from flint_cli.engine.slice_search import Condition
from flint_cli.engine.slices import Slice, SmallSlice
from flint_cli.output.summary import rounded
from flint_cli.run.run import Run
from flint_cli.support.errors import listing
from flint_cli.support.text import attribute_label

LOOK_WORDS = {"tint": "a tint", "blur": "blur", "contrast": "low contrast", "compression": "heavy compression"}
MOST_NAMES = 2


def between(interval: list[float]) -> str:
    return f"between {rounded(interval[0])} and {rounded(interval[1])}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(name: str) -> str:
    return f"“{name}”"


def known_as(run: Run, attributes: list[int]) -> str | None:
    """The names that people gave the attributes, or else the first suggestions."""
    if given := list(dict.fromkeys(filter(None, map(run.names.get, attributes)))):
        return ", ".join(given[:MOST_NAMES])
    suggested = list(dict.fromkeys(filter(None, map(run.suggestions.get, attributes))))
    return f"perhaps {' or '.join(suggested[:MOST_NAMES])}" if suggested else None


def slice_name(run: Run, found: Slice, audit: Audit | None) -> str:
    """Such as `shirt without the mark (watermark)`."""
    terms = [_term(run, found, condition, audit) for condition in found.conditions]
    return f"{found.class_name} {' and '.join(terms)}"


def _term(run: Run, found: Slice, condition: Condition, audit: Audit | None) -> str:
    attributes = condition.attributes
    name = known_as(run, attributes)
    words = f"pattern {attribute_label(attributes[0], None)}"
    if len(attributes) > 1:
        words += " and its like"
    cues = [one for one in audit.tested if one.is_shortcut or one.region == "outside"] if audit else []
    for finding in reversed(cues):
        if attributes == finding.attributes or (finding.kind == "mark" and attributes[0] in finding.attributes):
            words = _shortcut_words(finding, finding.class_name == found.class_name)
    if name:
        words += f" ({name})"
    return f"with {words}" if condition.present else f"without {words}"


def _shortcut_words(finding: Finding, is_own: bool) -> str:
    if finding.look:
        return LOOK_WORDS[finding.look]
    if finding.kind == "mark":
        return "the mark" if is_own else f"the mark of {finding.class_name}"
    return "its usual surroundings" if is_own else f"the surroundings of {finding.class_name}"


def slice_figures(found: Slice) -> str:
    return (
        f"It is right on {rounded(found.accuracy)} of {counted(found.images, 'such image')} "
        f"({counted(found.mistakes, 'mistake')}), against {rounded(found.rest_accuracy)} in the rest of the class."
    )


def small_slice_note(small: list[SmallSlice]) -> str:
    """A sentence that names the classes, or nothing."""
    names = listing((quoted(found.class_name) for found in small), MOST_NAMES)
    return f"A slice too small to judge may be worse, in {names}." if small else ""
