"""Slices, and what a class's mistakes share, in words for the terminal and the page."""

from dataclasses import dataclass

from flint_cli.features.audit import Audit
from flint_cli.features.slices.mistakes import ClassMistakes, SharedAttribute
from flint_cli.features.slices.search import Condition, Slice, SmallSlice
from flint_cli.output.plain_words import LOOK_WORDS, MOST_NAMES, attribute_words, counted, known_as, quoted
from flint_cli.output.summary import rounded
from flint_cli.run.run import Run
from flint_cli.support.errors import listing
from flint_cli.support.text import attribute_label


def slice_title(run: Run, found: Slice | SmallSlice) -> str:
    """Such as `waterbird images without attribute #7 sea`."""
    terms = [_numbered_term(run, condition) for condition in found.conditions]
    return f"{found.class_name} images {', and '.join(terms)}".rstrip()


def _numbered_term(run: Run, condition: Condition) -> str:
    noun = "attribute" if len(condition.attributes) == 1 else "attributes"
    return f"{'with' if condition.present else 'without'} {noun} {attribute_words(run, condition.attributes)}"


def slice_sentence(run: Run, found: Slice) -> str:
    return (
        f"{slice_title(run, found)}: the classifier is right on {rounded(found.accuracy)} of {found.images:,}, "
        f"against {rounded(found.rest_accuracy)} in the rest of the class"
    )


def small_slice_sentence(run: Run, found: SmallSlice) -> str:
    return f"{slice_title(run, found)}: the classifier is wrong on {found.mistakes:,} of {found.images:,}"


def slice_name(run: Run, found: Slice, audit: Audit | None) -> str:
    """Such as `shirt images without the mark (watermark)`."""
    terms = []
    for condition in found.conditions:
        attributes = condition.attributes
        words = audit and _cue_words(audit, attributes, found.class_name)
        if not words:
            words = f"attribute {attribute_label(attributes[0], None)}{' and related ones' if attributes[1:] else ''}"
        name = known_as(run, attributes)
        terms.append(f"{'with' if condition.present else 'without'} {words}{f' ({name})' if name else ''}")
    return f"{found.class_name} images {' and '.join(terms)}"


def _cue_words(audit: Audit, attributes: list[int], class_name: str) -> str | None:
    """What the attributes stand for, if the audit has shown that.

    Those that lie outside the subject may be on a mark there. They are not called a background if all images have the
    same plain one, or if swapping it did nothing.
    """
    has_backgrounds = audit.subject is None or audit.subject.source != "ground"
    for finding in audit.tested:
        is_own = finding.class_name == class_name
        if finding.kind == "mark" and finding.proven and attributes[0] in finding.attributes:
            look = finding.cue.identity().look
            return LOOK_WORDS[look] if look else "the mark" if is_own else f"the mark of {finding.class_name}"
        is_background = has_backgrounds and finding.kind == "context" and finding.ruling != "cleared"
        if is_background and attributes == finding.attributes:
            return "their usual background" if is_own else f"the background of {finding.class_name}"
    return None


def slice_figures(found: Slice) -> str:
    return (
        f"It is right on {rounded(found.accuracy)} of {counted(found.images, 'such image')} "
        f"({counted(found.mistakes, 'mistake')}), against {rounded(found.rest_accuracy)} in the rest of the class."
    )


def small_slice_note(small: list[SmallSlice]) -> str:
    """A sentence that names the classes, or nothing."""
    names = listing((quoted(found.class_name) for found in small), MOST_NAMES)
    return f"The classifier may do worse on some images of {names}, but they are too few to judge." if small else ""


@dataclass(frozen=True)
class Line:
    """A sentence, with an `attribute` between its `start` and `end` that the page makes a link of."""

    start: str
    attribute: int | None = None
    end: str = ""

    def text(self, labels: list[str]) -> str:
        return self.start if self.attribute is None else f"{self.start} {labels[self.attribute]} {self.end}"


def shared_title(found: ClassMistakes) -> str:
    return f"{found.class_name}: {counted(found.mistakes, 'mistake')} in {counted(found.images, 'image')}"


def shared_lines(found: ClassMistakes) -> list[Line]:
    lines = [Line(f"Most often taken for {found.taken_for}: {found.taken:,} of {found.mistakes:,}.")]
    lines += [_trait_line(found, trait) for trait in found.traits]
    if found.pushed > 1:
        lines.append(Line(f"In {found.pushed:,} of them,", found.pushed_by, "counted most towards the wrong answer."))
    if not found.traits and found.mistakes < found.images:
        lines.append(Line("No attribute sets them apart from the right answers by more than chance."))
    return lines


def _trait_line(found: ClassMistakes, trait: SharedAttribute) -> Line:
    start = f"{trait.mistakes:,} of them {'have' if trait.present else 'lack'}"
    right = counted(found.images - found.mistakes, "right answer")
    return Line(start, trait.attribute, f"(against {trait.right:,} of {right}).")
