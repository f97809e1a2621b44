"""Why an audit that proved no shortcut may still not rule one out, each with the step that would decide it."""

from flint_cli.experiment import MOST_TRIALS, images_needed
from flint_cli.features.audit.findings import SHIFT_LIMIT, Finding
from flint_cli.features.audit.subject import SubjectSource
from flint_cli.run.measures import LOW_FIDELITY
from flint_cli.support.errors import listing
from flint_cli.support.records import Record

# A swap of less than this share of the image has tested next to nothing. A plain ground has little to test.
LEAST_AREA = 0.1
LEAST_AREA_ON_GROUND = 0.03
GIVE_SUBJECT = (
    "Say where the subject is with --subject: masks or boxes for a few dozen images, or for aligned scans one box "
    "as fractions, such as 0.15,0.1,0.85,0.9."
)
GET_MODEL = (
    "Install that model's packages with pip install 'flint-interpret[subject]', and check again with --download "
    "and without --no-names. Or say where the subject is with --subject."
)


class Doubt(Record):
    """Any `flags` are those of `flint check` that take the `step`. It bears on gates on these `kinds`."""

    cause: str
    problem: str
    step: str
    flags: list[str] = []
    kinds: list[str] = ["mark", "context"]


def find_doubts(
    tested: list[Finding], subject: SubjectSource | None, is_constant: bool, fidelity: float
) -> list[Doubt]:
    """The most basic first."""
    suspects = [finding for finding in tested if finding.is_suspect and finding.decision != "accepted"]
    doubts = [_constant(is_constant), _subject(subject), *_untested(suspects), _no_gap(suspects)]
    doubts.append(_small_swap(suspects, LEAST_AREA_ON_GROUND if subject and subject.source == "ground" else LEAST_AREA))
    doubts += [_told_without_subject(suspects), _poor_fit(fidelity), _undecided(suspects)]
    return [doubt for doubt in doubts if doubt]


def _constant(is_constant: bool) -> Doubt | None:
    if not is_constant:
        return None
    return Doubt(
        cause="constant",
        problem="the classifier gives every image the same answer",
        step="Check its weights and preprocessing, and that the images are of two or more classes.",
        kinds=["mark", "context", "object"],
    )


def _subject(subject: SubjectSource | None) -> Doubt | None:
    if subject is None:
        problem = "the audit is from an earlier release, which did not test everything outside the subject"
        return Doubt(cause="outdated", problem=problem, step="Audit it again.", flags=["--data", "IMAGES"])
    if subject.established:
        return None
    problem = f"flint cannot tell where the subject is: {subject.doubt}"
    if subject.lacked_model and not subject.aligned:
        return Doubt(cause="subject", problem=problem, step=GET_MODEL)
    return Doubt(cause="subject", problem=problem, step=GIVE_SUBJECT, flags=["--subject", "MASKS_OR_BOX"])


def _untested(suspects: list[Finding]) -> list[Doubt]:
    """Gates on their kinds fail on these findings themselves."""
    doubts = []
    if skipped := [finding for finding in suspects if finding.left_out]:
        problem = f"the audit left out possible shortcuts to {_classes(skipped)}"
        step = "Try them all with flint audit --all --no-pairs, and check again."
        doubts.append(Doubt(cause="left_out", problem=problem, step=step, kinds=_hiding(skipped)))
    if untried := [finding for finding in suspects if finding.effect is None and not finding.left_out]:
        problem = f"there are too few images to test possible shortcuts to {_classes(untried)}"
        step = "Give more images of each class, and with --subject their masks or boxes too."
        flags = ["--data", "MORE_IMAGES"]
        doubts.append(Doubt(cause="few_images", problem=problem, step=step, flags=flags, kinds=_hiding(untried)))
    return doubts


def _hiding(untested: list[Finding]) -> list[str]:
    """Surroundings that were not tested may hold a mark that no attribute captures."""
    return ["mark"] if any(finding.region == "outside" for finding in untested) else []


def _no_gap(suspects: list[Finding]) -> Doubt | None:
    blind = [finding for finding in suspects if finding.effect is not None and finding.shift is None]
    if not blind:
        return None
    problem = f"the classifier's score does not clearly tell {_classes(blind)} from the other classes on these images"
    step = "Check the order of the classes and the preprocessing, or give more images."
    return Doubt(cause="no_gap", problem=problem, step=step)


def _small_swap(suspects: list[Finding], least: float) -> Doubt | None:
    small = [one for one in suspects if one.region == "outside" and one.area is not None and one.area < least]
    if not small:
        return None
    problem = f"the subject leaves too little of the images of {_classes(small)} to swap"
    step = "Mark the subject more tightly with --subject."
    return Doubt(cause="small_swap", problem=problem, step=step, flags=["--subject", "MASKS_OR_BOX"])


def _told_without_subject(suspects: list[Finding]) -> Doubt | None:
    told = [one for one in suspects if one.is_told_without_subject and not one.is_shortcut]
    if not told:
        return None
    problem = f"the classifier still tells {_classes(told)} with the subject hidden"
    step = "If the subject is outlined wrongly in the report, mark it with --subject. If not, decide with flint review."
    return Doubt(cause="hidden_subject", problem=problem, step=step)


def _poor_fit(fidelity: float) -> Doubt | None:
    if fidelity >= LOW_FIDELITY:
        return None
    return Doubt(
        cause="poor_fit",
        problem="the interpreter fits too poorly to find a mark that lies on the subject",
        step="Fit it again for longer, or on more images: add --set train.min_steps=3000 and a new --out.",
        kinds=["mark"],
    )


def _undecided(suspects: list[Finding]) -> Doubt | None:
    """A gate has a limit of its own, so this bears on none."""
    open_cases = [one for one in suspects if one.shift is not None and not (one.is_cleared or one.is_shortcut)]
    open_cases = [finding for finding in open_cases if not finding.is_told_without_subject]
    if not open_cases:
        return None
    first = max(open_cases, key=lambda finding: finding.size)
    thing = "a mark" if first.kind == "mark" else "the surroundings"
    problem = f"the effect of {thing} on {first.class_name} is neither proven nor surely under the limit"
    estimates = [(first.estimate("effect"), first.limit), (first.estimate("shift"), SHIFT_LIMIT)]
    counts = [images_needed(found, first.images, limit) for found, limit in estimates if found and found.high >= limit]
    wanted = max((count or 4 * first.images for count in counts), default=first.images)
    if wanted > MOST_TRIALS:
        step = "It lies too near the limit for more images to settle. Accept or reject it with flint review."
        return Doubt(cause="undecided", problem=problem, step=step, kinds=[])
    step = f"About {wanted - first.images:,} more images of other classes would decide it, or flint review."
    return Doubt(cause="undecided", problem=problem, step=step, flags=["--data", "MORE_IMAGES"], kinds=[])


def _classes(findings: list[Finding]) -> str:
    return listing(dict.fromkeys(finding.class_name for finding in findings), 3)
