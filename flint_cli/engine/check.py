"""Name, audit, slice and gate a run in one go. Whatever the run already holds is not done again."""

from collections.abc import Sequence
from dataclasses import dataclass

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.imageset import ImageSet
from flint_cli.engine.audit import Audit
from flint_cli.engine.evaluate import EvaluateOptions, evaluate, stored_evaluation
from flint_cli.engine.gates import Gate, GateResult
from flint_cli.engine.gates.on_audit import AUDIT_MEASURES, check_kinds, is_audit_gate, subject_of
from flint_cli.engine.gates.on_measures import GROUP_MEASURES
from flint_cli.engine.kept import current_audit, fresh_audit
from flint_cli.engine.report import Report, ReportOptions, report
from flint_cli.engine.stored_audit import stored_audit
from flint_cli.engine.suggest import SMALL_GREY, NamerOptions, store, suggest
from flint_cli.engine.words.loading import NamerUnavailable
from flint_cli.engine.words.vocabulary import has_cached_phrases, read_vocabulary
from flint_cli.run.images import DataChoice, training_images
from flint_cli.run.measures import ClassMeasures, Measures
from flint_cli.run.run import Run
from flint_cli.run.suggestions import stored_suggestions
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.support.sharing import by_first

# Of the time that is left, the audit may take this share, and then AM+PI. Slices and the page need the rest.
AUDIT_SHARE = 0.7
DRAWING_SHARE = 0.5
# Naming is not begun with less, as it cannot be stopped halfway.
NAMING_SECONDS = 120
NO_TIME = "there was no time; run flint name --auto"


@dataclass(frozen=True)
class CheckOptions:
    """With no `naming`, no names are suggested."""

    require: Sequence[str] = ()
    naming: NamerOptions | None = None
    deadline: Deadline = NEVER


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """`unnamed` says why no names were suggested, if none were."""

    report: Report
    unnamed: str | None


def check(run: Run, images: ImageSet, options: CheckOptions) -> Check:
    refuse_slips(options)
    on_audit = [text for text in options.require if is_audit_gate(text)]
    on_measures = [text for text in options.require if text not in on_audit]
    results = dict(zip(on_measures, _gate_measures(run, images, on_measures), strict=True))
    audited, gates = _gate_audit(run, images, on_audit, options.deadline.sooner(AUDIT_SHARE))
    results |= dict(zip(on_audit, gates, strict=True))
    unnamed = by_first(lambda: _suggest_names(run, images, options))
    gates = [results[text] for text in options.require]
    return Check(report(run, images, ReportOptions(audited, gates, options.deadline.sooner(DRAWING_SHARE))), unnamed)


def refuse_slips(options: CheckOptions) -> None:
    """What can be known before there is a run, so that a slip does not cost a fit."""
    known = [*Measures.model_fields, *Measures.model_computed_fields, *ClassMeasures.model_fields, *AUDIT_MEASURES]
    for gate in map(Gate.parse, options.require):
        if gate.measure in GROUP_MEASURES:
            raise InputError(f"--require {gate.text}: gate on groups with flint evaluate --groups FILE.")
        if gate.measure not in known:
            raise gate.unknown("measure", gate.measure, known)
    if options.naming and options.naming.vocabulary:
        read_vocabulary(options.naming.vocabulary)


def _gate_measures(run: Run, images: ImageSet, require: list[str]) -> list[GateResult]:
    if not require:
        return []
    return (stored_evaluation(run, images, require) or evaluate(run, images, EvaluateOptions(require))).gates


def _gate_audit(
    run: Run, images: ImageSet, require: list[str], deadline: Deadline
) -> tuple[Audit | None, list[GateResult]]:
    """A stored audit settles gates on kinds, if it had trials enough. Other gates need trials of their own."""
    if not require:
        return current_audit(run, images, deadline), []
    gates = [Gate.parse(text) for text in require]
    kinds = [subject_of(gate, run.names, run.attribute_count).kinds for gate in gates]
    stored = stored_audit(run, images)
    if stored and all(kinds) and not any(finding.left_out for finding in stored.tested):
        results = [check_kinds(*about, stored.tested, stored.images) for about in zip(gates, kinds, strict=True)]
        if not any(result.needs for result in results):
            return stored, results
    audited = fresh_audit(run, images, require, deadline)
    return audited, audited.gates


def _suggest_names(run: Run, images: ImageSet, options: CheckOptions) -> str | None:
    """Returns why there are no suggestions, if there are none."""
    naming = options.naming
    if naming is None:
        return "naming was turned off"
    earlier = stored_suggestions(run.path)
    if earlier and not naming.vocabulary and naming.namer in (DEFAULT_NAMER, earlier.namer):
        return None
    if options.deadline.is_set and (options.deadline.left() < NAMING_SECONDS or not has_cached_phrases()):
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
