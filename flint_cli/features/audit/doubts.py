"""Why an audit that proved no shortcut may still not rule one out, each with the step that would decide it."""

from collections.abc import Iterable, Iterator

from flint_cli.cues import Background
from flint_cli.cues.traits import Trait
from flint_cli.experiment import FEWEST_IMAGES, MOST_TRIALS, images_needed
from flint_cli.experiment.judge import is_spoilt, needs_no_subject
from flint_cli.output.plain_words import quoted
from flint_cli.regions.masks import SubjectSource
from flint_cli.run.measures import LOW_FIDELITY
from flint_cli.run.run import Run
from flint_cli.support import hub
from flint_cli.support.errors import listing
from flint_cli.support.records import Record
from flint_cli.verdict import Doubt, Finding
from flint_cli.verdict.requirements import KINDS

# A swap of less than this share of the image has tested next to nothing. A plain background has little to test.
LEAST_AREA = 0.1
LEAST_PLAIN_AREA = 0.03
GIVE_SUBJECT = (
    "Say where the subject is with --subject: masks or boxes for a few dozen images, or for aligned scans one box "
    "as fractions, such as 0.15,0.1,0.85,0.9."
)
GET_MODEL = "Install the packages with pip install 'flint-interpret[subject]', and check again with --download."
TRY_ALL = "Try them all with flint audit --all --no-pairs, and check again."
# Enough to clear a trait although a few of them are got wrong.
WANTED_COUNTER_EXAMPLES = 30
CHECK_OUTLINE = "If the report outlines the subject wrongly, mark it with --subject. If not, decide with flint review."
MORE_IMAGES = ["--data", "MORE_IMAGES"]
MASKS = ["--subject", "MASKS_OR_BOX"]


class Coverage(Record):
    """What an audit had to go on. One that `is_outdated` is an earlier release's.

    A classifier that `is_constant` gave all `images` one answer. The interpreter agreed on the share `fidelity`.
    The search for traits had the user's `phrases`, and left out so many `skipped_classes`: all if it `was_late`.
    It `lacked` these helper models. `effort` is a digest of how far it was asked to go,
    and `trials` is set if their number was fixed.
    """

    images: int
    is_constant: bool = False
    fidelity: float = 1
    subject: SubjectSource | None = None
    is_outdated: bool = False
    lacked: list[str] = []
    searched_traits: bool = False
    skipped_classes: int = 0
    was_late: bool = False
    phrases: dict[str, str] = {}
    effort: str = ""
    trials: int | None = None


def find_doubts(run: Run, tested: list[Finding], coverage: Coverage) -> list[Doubt]:
    """The most basic first."""
    edited = [one for one in tested if one.cue.is_suspect and one.decision != "accepted" and one.kind != "trait"]
    basic = [*_basic(tested, coverage), *_untested(edited), *_unsound(edited, coverage), *_unsearched(coverage)]
    return [*basic, *_undecided(run, edited), *_questions(run, tested)]


def _basic(tested: list[Finding], coverage: Coverage) -> Iterator[Doubt]:
    if coverage.is_constant:
        problem = "the classifier gives every image the same answer"
        step = "Check its weights and preprocessing, and that the images are of two or more classes."
        yield Doubt(cause="constant", problem=problem, step=step, kinds=list(KINDS))
    elif not any(finding.found for finding in tested) and not coverage.searched_traits:
        problem = "there are too few images to try anything on the classifier"
        step = "Give it more, of two or more classes."
        yield Doubt(cause="not_checked", problem=problem, step=step, flags=MORE_IMAGES, kinds=list(KINDS))
    elif coverage.is_outdated:
        problem = "the audit is from an earlier release, which tested less"
        yield Doubt(cause="outdated", problem=problem, step="Audit it again.", flags=["--data", "IMAGES"])
    subject = coverage.subject
    if subject and not (subject.established or subject.fills_frame):
        problem = f"flint cannot tell where the subject is: {subject.doubt}"
        wants_model = subject.lacked_model and not subject.aligned
        step = f"{GET_MODEL} Or say where the subject is with --subject." if wants_model else GIVE_SUBJECT
        yield Doubt(cause="subject", problem=problem, step=step, flags=[] if wants_model else MASKS, kinds=["context"])


def _untested(suspects: list[Finding]) -> Iterator[Doubt]:
    """Gates on their kinds fail on these findings themselves. But a background may hold a mark with no attribute."""

    def hiding(untested: list[Finding]) -> list[str]:
        return ["mark"] if any(isinstance(finding.cue, Background) for finding in untested) else []

    if skipped := [one for one in suspects if one.left_out]:
        problem = f"the audit left out possible shortcuts to {_classes(skipped)}"
        yield Doubt(cause="left_out", problem=problem, step=TRY_ALL, kinds=hiding(skipped))
    if untried := [one for one in suspects if one.found is None and not one.left_out]:
        problem = f"there are too few images to test possible shortcuts to {_classes(untried)}"
        step = "Give more images of each class, and with --subject their masks or boxes too."
        yield Doubt(cause="few_images", problem=problem, step=step, flags=MORE_IMAGES, kinds=hiding(untried))


def _unsound(suspects: list[Finding], coverage: Coverage) -> Iterator[Doubt]:
    """Experiments that were made, and could not have shown a shortcut."""
    measured = [(one, one.found) for one in suspects if one.found]
    if names := _classes(one for one, found in measured if found.shift is None):
        problem = f"the classifier's score does not clearly tell {names} from the other classes on these images"
        step = "Check the order of the classes and the preprocessing, or give more images."
        yield Doubt(cause="no_gap", problem=problem, step=step)
    least = LEAST_PLAIN_AREA if coverage.subject and coverage.subject.source == "ground" else LEAST_AREA
    if names := _classes(
        one for one, found in measured if isinstance(one.cue, Background) and (found.area or 0) < least
    ):
        problem = f"the subject leaves too little of the images of {names} to swap"
        yield Doubt(
            cause="small_swap", problem=problem, step="Mark the subject more tightly with --subject.", flags=MASKS
        )
    if names := _classes(one for one, found in measured if is_spoilt(found) and not one.is_shortcut):
        problem = f"any edit, even the control, makes the classifier answer {names}"
        yield Doubt(cause="control", problem=problem, step=CHECK_OUTLINE, kinds=[])
    if names := _classes(one for one, found in measured if needs_no_subject(found) and not one.is_shortcut):
        problem = f"the classifier still recognises {names} with the subject hidden"
        yield Doubt(cause="hidden_subject", problem=problem, step=CHECK_OUTLINE)


def _unsearched(coverage: Coverage) -> Iterator[Doubt]:
    """A cue that lies on the subject shows only through an attribute, or as a trait."""
    if coverage.fidelity < LOW_FIDELITY:
        problem = "the interpreter fits too poorly to find a mark that lies on the subject"
        step = "Fit it again for longer, or on more images: add --set train.min_steps=3000 and a new --out."
        yield Doubt(cause="poor_fit", problem=problem, step=step, kinds=["mark"])
    if coverage.skipped_classes:
        problem = f"the audit did not look for traits in {coverage.skipped_classes:,} of the classes"
        yield Doubt(cause="left_out", problem=problem, step=TRY_ALL, kinds=["trait"])
    elif hub.SIGLIP in coverage.lacked:
        problem = "flint lacks the model that sees cues within the subject, such as a stain or a kind of person"
        yield Doubt(cause="no_model", problem=problem, step=GET_MODEL, flags=["--download"], kinds=["trait"])
    elif not coverage.searched_traits and not coverage.is_outdated:
        problem = "there are too few labelled images to look for cues within the subject"
        step = f"Give at least {FEWEST_IMAGES} labelled images of each class."
        yield Doubt(cause="few_images", problem=problem, step=step, flags=MORE_IMAGES, kinds=["trait"])


def _questions(run: Run, tested: list[Finding]) -> Iterator[Doubt]:
    """No tool can know whether a trait is fair evidence: colour is for blond hair, and is not for tissue."""
    for number, finding in enumerate(in_review_order(tested), 1):
        trait = finding.cue
        if isinstance(trait, Trait) and finding.standing == "undecided":
            cue, name = trait.words(run), quoted(trait.class_name)
            problem = f"{cue} goes with {name}, and these images cannot show whether the classifier can do without it"
            step = (
                f"Is {cue} fair evidence for {name}? If so, run flint review --accept {number} --reason WHY. "
                f"If not, collect about {WANTED_COUNTER_EXAMPLES} {trait.described[0]}, and check again."
            )
            yield Doubt(cause="question", problem=problem, step=step, kinds=["trait"])


def in_review_order(tested: list[Finding]) -> list[Finding]:
    """What a person may accept or reject, in an order that their decisions do not change."""
    chosen = [finding for finding in tested if finding.is_reviewable]
    return sorted(chosen, key=lambda finding: (not finding.proven, finding.cue.is_crude, -finding.size, finding.number))


def _undecided(run: Run, suspects: list[Finding]) -> list[Doubt]:
    """A gate has a limit of its own, so this bears on none."""
    cases = [(one, one.found) for one in suspects if one.found and one.is_reviewable and not one.is_shortcut]
    cases = [(one, found) for one, found in cases if found.shift and not (needs_no_subject(found) or is_spoilt(found))]
    if not cases:
        return []
    first, found = max(cases, key=lambda case: case[0].size)
    problem = f"the effect of {first.cue.words(run)} on {first.class_name} is neither proven nor surely under the limit"
    limits = first.cue.limits
    bounds = [(found.effect, limits.clear_effect), (found.shift, limits.clear_shift)]
    counts = [images_needed(one, found.images, limit) for one, limit in bounds if one and limit and one.high >= limit]
    wanted = max((count or 4 * found.images for count in counts), default=4 * found.images)
    if wanted > MOST_TRIALS:
        step = "It lies too near the limit for more images to settle. Accept or confirm it with flint review."
        return [Doubt(cause="undecided", problem=problem, step=step, kinds=[])]
    step = f"About {wanted - found.images:,} more images of other classes would decide it, or flint review."
    return [Doubt(cause="undecided", problem=problem, step=step, flags=MORE_IMAGES, kinds=[])]


def _classes(findings: Iterable[Finding]) -> str:
    return listing(dict.fromkeys(finding.class_name for finding in findings), 3)
