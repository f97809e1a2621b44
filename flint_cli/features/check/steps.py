"""Name, audit, slice and gate a run in one go. Whatever the run already holds is not done again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flint_cli.config.data import check_subject
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import AUDIT_MEASURES, AuditRequest, read_review
from flint_cli.features.dataset import DATA_MEASURES
from flint_cli.features.drift import DRIFT_MEASURES, open_field
from flint_cli.features.evaluate import GROUP_MEASURES
from flint_cli.features.naming import (
    SMALL_GREY,
    NamerOptions,
    NamerUnavailable,
    has_default_namer,
    read_vocabulary,
    store,
    suggest,
)
from flint_cli.features.report import Report, bare_report, completed, decide, verdict
from flint_cli.gates import Gate
from flint_cli.run.images import DataChoice, training_images
from flint_cli.run.measures import ClassMeasures, Measures
from flint_cli.run.page import update_page_state
from flint_cli.run.privacy import stored_path
from flint_cli.run.results import try_to_cache
from flint_cli.run.run import Run
from flint_cli.run.suggestions import stored_suggestions
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero

# Of the time that is left, the audit may take this share, and then AM+PI. Slices and the page need the rest.
AUDIT_SHARE = 0.7
DRAWING_SHARE = 0.5
# Naming is not begun with less, as it cannot be stopped halfway.
NAMING_SECONDS = 120
NO_TIME = "there was no time; run flint name --auto"


@dataclass(frozen=True)
class CheckOptions:
    """With no `naming`, no names are suggested and no model is downloaded."""

    require: Sequence[str] = ()
    naming: NamerOptions | None = None
    deadline: Deadline = NEVER
    subject: str | None = None
    review: Path | None = None
    field: Path | None = None
    labels: Path | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """`unnamed` says why no names were suggested, if none were."""

    report: Report
    unnamed: str | None


def check(run: Run, images: ImageSet, options: CheckOptions) -> Check:
    refuse_slips(options)
    request = AuditRequest(
        require=options.require,
        subject=options.subject,
        review=options.review,
        download=options.naming is not None,
        deadline=options.deadline.sooner(AUDIT_SHARE),
    )
    field = (
        open_field(run, DataChoice(options.field, None, images.settings.skip_bad), options.labels)
        if options.field
        else None
    )
    decided = decide(run, images, request, field)
    given = {"review": options.review, "field": options.field, "labels": options.labels}
    paths = {key: path and stored_path(run, path) for key, path in given.items()}
    fingerprint = images.fingerprint
    try_to_cache(lambda: update_page_state(run, require=list(options.require), data=fingerprint, **paths))
    bare = bare_report(run, images, decided, options.review)
    outcome = verdict(bare).outcome
    log.info(f"Verdict: {outcome.label}. {outcome.headline}. The report follows.")
    unnamed = on_rank_zero(lambda: _suggest_names(run, images, options))
    return Check(completed(bare, options.deadline.sooner(DRAWING_SHARE)), unnamed)


def refuse_slips(options: CheckOptions) -> None:
    """What can be known before there is a run, so that a slip does not cost a fit."""
    known = [*Measures.model_fields, *Measures.model_computed_fields, *ClassMeasures.model_fields, "recall"]
    known += AUDIT_MEASURES
    known += [*DATA_MEASURES, *DRIFT_MEASURES]
    for gate in map(Gate.parse, options.require):
        if gate.measure in DRIFT_MEASURES and not options.field:
            raise InputError(
                f"--require {gate.text} needs --field DIR, the images to compare with the training images."
            )
        if gate.measure in GROUP_MEASURES:
            raise InputError(f"--require {gate.text}: gate on groups with flint evaluate --groups FILE.")
        if gate.measure not in known:
            raise gate.unknown("measure", gate.measure, known)
    if options.naming and options.naming.vocabulary:
        read_vocabulary(options.naming.vocabulary)
    if options.review:
        read_review(options.review)
    if options.labels and not options.field:
        raise InputError("--labels gives the classes of the images in --field. Add that, or drop it.")
    if options.field and not options.field.is_file() and not (options.field.is_dir() and any(options.field.iterdir())):
        raise InputError(f"--field {options.field} holds no images. Give a folder of images, or a table of them.")
    if options.subject:
        check_subject(options.subject)


def _suggest_names(run: Run, images: ImageSet, options: CheckOptions) -> str | None:
    """Returns why there are no suggestions, if there are none."""
    naming = options.naming
    if naming is None:
        return "naming was turned off"
    earlier = stored_suggestions(run.path)
    if earlier and not naming.vocabulary and naming.namer in (DEFAULT_NAMER, earlier.namer):
        return None
    if options.deadline.is_set and (options.deadline.left() < NAMING_SECONDS or not has_default_namer()):
        return NO_TIME
    try:
        found = suggest(run, training_images(run, DataChoice()) or images, naming)
    except NamerUnavailable as error:
        log.warning(f"{error} The check goes on, and attributes go by number.")
        return "the naming model is not available"
    if all(entry.reason == SMALL_GREY for entry in found.suggestions):
        return SMALL_GREY
    store(found)
    return None
