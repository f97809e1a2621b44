"""Run every analysis on a run, give the verdict, and then name the attributes and draw the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.config.paths import check_subject
from flint_cli.data.imageset import ImageSet
from flint_cli.features.check.output import Check
from flint_cli.features.drift import open_field
from flint_cli.features.evaluate import GROUP_MEASURES
from flint_cli.features.naming import (
    SMALL_GREY,
    NamerOptions,
    NamerUnavailable,
    has_default_namer,
    read_vocabulary,
    suggest,
)
from flint_cli.features.report import bare_report, completed
from flint_cli.gates import Gate, parse_gates
from flint_cli.run.cache import try_to_cache
from flint_cli.run.images import DataChoice, training_images
from flint_cli.run.names import stored_suggestions
from flint_cli.run.privacy import stored_path
from flint_cli.run.remembered import update_page_state
from flint_cli.run.run import Run
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero
from flint_cli.verdict import Context, all_measures, read_review

# Of the time that is left after the verdict, AM+PI may take this share. The page needs the rest.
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

    def __post_init__(self) -> None:
        """Refuse what can be known to be wrong before there is a run, so that a slip does not cost a fit."""
        for gate in map(Gate.parse, self.require):
            if gate.measure == "drift" and not self.field:
                raise InputError(f"--require {gate.text} needs --field DIR, the images to look for drift in.")
            if gate.measure in GROUP_MEASURES:
                raise InputError(f"--require {gate.text}: gate on groups with flint evaluate --groups FILE.")
        parse_gates(self.require, all_measures())
        if self.naming and self.naming.vocabulary:
            read_vocabulary(self.naming.vocabulary)
        if self.review:
            read_review(self.review)
        if self.labels and not self.field:
            raise InputError("--labels gives the classes of the images in --field. Add that, or drop it.")
        if self.field and not (self.field.is_file() or (self.field.is_dir() and any(self.field.iterdir()))):
            raise InputError(f"--field {self.field} holds no images. Give a folder of images, or a table of them.")
        if self.subject:
            check_subject(self.subject)


def check_run(run: Run, images: ImageSet, options: CheckOptions) -> Check:
    choice = DataChoice(options.field, None, images.settings.skip_bad)
    context = Context(
        run,
        images,
        field_images=open_field(run, choice, options.labels) if options.field else None,
        subject=options.subject,
        review=options.review,
        phrases=_users_phrases(options.naming),
        download=options.naming is not None,
        deadline=options.deadline,
    )
    bare = bare_report(context, options.require)
    given = {"review": options.review, "field": options.field, "labels": options.labels}
    paths = {key: path and stored_path(run, path) for key, path in given.items()}
    fingerprint = images.fingerprint
    try_to_cache(lambda: update_page_state(run, require=list(options.require), data=fingerprint, **paths))
    outcome = bare.verdict.outcome
    log.info(f"Verdict: {outcome.label}. {outcome.sentences} The report follows.")
    unnamed = on_rank_zero(lambda: _suggest_names(run, images, options))
    return Check(completed(bare, options.deadline.sooner(DRAWING_SHARE)), unnamed)


def _users_phrases(naming: NamerOptions | None) -> dict[str, str] | None:
    if not naming or not naming.vocabulary:
        return None
    ours = read_vocabulary()
    return {phrase: text for phrase, text in read_vocabulary(naming.vocabulary).items() if ours.get(phrase) != text}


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
    found.store()
    return None
