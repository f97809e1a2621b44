"""An audit as a command or a check asks for it: cached if possible, with people's decisions and its gates."""

from dataclasses import replace
from pathlib import Path

from flint_cli.config.paths import is_box
from flint_cli.cues import Bench, Cues, find_cues
from flint_cli.data.annotations import BESIDE
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import ImagePool
from flint_cli.features.audit.auditor import Auditor, AuditRequest
from flint_cli.features.audit.output import AuditOutput, strips_of
from flint_cli.features.audit.requirements import MEASURES, Requirement, with_pairs
from flint_cli.features.audit.result import Audit, audit_cache, cached_audit, store_audit, stored_audit
from flint_cli.gates import Gate, parse_gates
from flint_cli.regions.subject import annotations_digest
from flint_cli.run.cache import Cache
from flint_cli.run.images import DataChoice, training_images
from flint_cli.run.run import Run
from flint_cli.support import hub
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero
from flint_cli.verdict import (
    Analysis,
    Context,
    Doubt,
    Result,
    decided,
    decisions_for,
    read_review,
    review_path,
    worst_first,
)

# Of the time that is left. Slices and the page need the rest.
TIME_SHARE = 0.7
# Testing each attribute by itself takes minutes, unless they are few and the images small.
MOST_PAIRED_ATTRIBUTES = 32


def current_audit(run: Run, images: ImageSet, request: AuditRequest) -> Audit:
    """The stored audit if a new one would add nothing, and else a new one."""
    return audit(run, images, request, reuse=True)


def audit(run: Run, images: ImageSet, request: AuditRequest, reuse: bool = False) -> Audit:
    required = [Requirement.of(run, gate) for gate in parse_gates(request.require, MEASURES)]
    if not run.model.has_maps:
        raise InputError("An audit needs to know where attributes fire. Train with interpreter.kind: maps.")
    if request.review:
        read_review(request.review)  # A slip in it should not cost an audit.
    earlier = stored_audit(run, images, any_setup=True)
    field = request.field_images
    request = replace(
        request,
        subject=given_subject(run, images, request.subject, earlier),
        phrases=request.phrases or (earlier.coverage.phrases if earlier else {}),
        field_images=field if field and (field.samples.labels >= 0).any() else None,
    )
    gates = [(one.gate, one.named or []) for one in required if one.is_on_findings]
    auditor = Auditor(run, images, request, gates)
    stored = _reusable(auditor) if reuse else None
    found = stored or auditor.audit()
    if (request.pairs and not stored) or not all(one.is_on_findings for one in required):
        found = with_pairs(found, auditor, required)
    if found is not stored and request.kept:
        store_audit(found, _cache(auditor))
    elif found is not stored:
        found = replace(found, cache=_cache(auditor))
    found = reviewed(found, request.review)
    return replace(found, gates=[one.decide(found, auditor) for one in required])


def cues_of(run: Run, images: ImageSet) -> Cues:
    """Those of the stored audit, or else found now with no experiment and no download."""
    stored = stored_audit(run, images) or stored_audit(run)
    return stored.cues if stored else find_cues(Bench(run, ImagePool.of(run, images)))


def given_subject(run: Run, images: ImageSet, flag: str | None, stored: Audit | None) -> str | None:
    """`--subject`, else what the stored audit of these images was given, the recipe's, or masks beside them."""
    if flag:
        path = Path(flag).expanduser()
        run.places.add(path)
        return str(path.resolve()) if path.exists() else flag
    remembered = stored.subject.given if stored and stored.subject and stored.subject.given != BESIDE else None
    if remembered and not is_box(remembered) and not Path(remembered).exists():
        raise InputError(f"{run.path} was audited with --subject {remembered}, which is gone. Give its new place.")
    run.places.add(Path(remembered or run.path))
    return remembered or run.recipe.data.subject or (BESIDE if images.samples.has_annotations else None)


def _reusable(auditor: Auditor) -> Audit | None:
    """A gate rests only on an audit that was made for it, so that its outcome never depends on what came before."""
    request = auditor.request
    stored = cached_audit(_cache(auditor), auditor.images.fingerprint)
    if stored is None or stored.coverage.was_late or any(finding.left_out == "time" for finding in stored.tested):
        return None
    if request.download and any(_at_hand(name, download=True) for name in stored.coverage.lacked):
        return None
    if request.require:
        return stored if stored.coverage.effort == auditor.effort else None
    return None if stored.coverage.trials and (stored.undecided or stored.unmeasured) else stored


def _cache(auditor: Auditor) -> Cache:
    run, images, request = auditor.run, auditor.images, auditor.request
    subject = request.subject and annotations_digest(run, images, request.subject)
    helpers = [_at_hand(name, download=False) for name in hub.REVISIONS]
    has_training = training_images(run, DataChoice()) is not None
    field = request.field_images and request.field_images.fingerprint
    return audit_cache(run, images, [subject, helpers, has_training, field, request.phrases])


def _at_hand(name: str, download: bool) -> bool:
    return on_rank_zero(lambda: hub.is_at_hand(name, "look for shortcuts", download))


def reviewed(audit: Audit, given: Path | None) -> Audit:
    """With the decisions of the file `given`, or else of the run's own, if it has one."""
    run = audit.run
    entries = decisions_for(run, given)
    for name in sorted({entry.class_name for entry in entries} - set(run.classes)):
        log.warning(f"{review_path(run, given)} has a decision on '{name}', which is no class of this classifier.")
    return replace(audit, tested=worst_first(decided(audit.tested, entries)))


def analyse(context: Context, gates: list[Gate]) -> Result:
    run = context.run
    if context.images is None:
        stored = stored_audit(run)
        if stored is None:
            return _not_checked("the images were not at hand", "Say where they are.", ["--data", "IMAGES"])
        audit = reviewed(stored, context.review)
    elif run.model.has_maps or gates:
        is_small = run.manifest.has_small_images and run.attribute_count <= MOST_PAIRED_ATTRIBUTES
        request = AuditRequest(
            require=[gate.text for gate in gates],
            pairs=is_small and not context.deadline.is_set,
            subject=context.subject,
            review=context.review,
            download=context.download,
            field_images=context.field_images,
            phrases=context.phrases,
            deadline=context.deadline.sooner(TIME_SHARE),
        )
        audit = current_audit(run, context.images, request)
    else:
        step = f"Fit ones that do, with flint check --model {run.path} --data IMAGES."
        return _not_checked("this run's attributes do not say where they fire", step, [])
    return Result(
        findings=audit.tested,
        doubts=audit.doubts,
        gates=audit.gates,
        left_out=audit.left_out,
        keys={"subject": audit.subject and audit.subject.to_dict()},
        strips=lambda finding: strips_of(audit, finding),
        write=lambda folder: AuditOutput.of(audit).write(folder / "audit"),
        detail=audit,
    )


def _not_checked(problem: str, step: str, flags: list[str]) -> Result:
    return Result(doubts=[Doubt(cause="not_checked", problem=problem, step=step, flags=flags)], keys={"subject": None})


ANALYSIS = Analysis("audit", analyse, MEASURES, order=20)
