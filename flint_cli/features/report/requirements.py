"""Deciding gates on measures and on the audit together, and remembering them for the next page."""

from dataclasses import replace

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import Audit, AuditRequest, current_audit, is_audit_gate, scope_of
from flint_cli.features.evaluate import EvaluateOptions, evaluate, stored_evaluation
from flint_cli.gates import Gate, GateResult
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError


def decide(run: Run, images: ImageSet, request: AuditRequest) -> tuple[Audit | None, list[GateResult]]:
    """The run's current audit, and a result for each of the request's gates."""
    on_audit = [text for text in request.require if is_audit_gate(text)]
    on_measures = [text for text in request.require if text not in on_audit]
    results = dict(zip(on_measures, _gate_measures(run, images, on_measures), strict=True))
    audited = current_audit(run, images, replace(request, require=on_audit))
    results |= dict(zip(on_audit, audited.gates if audited else [], strict=True))
    return audited, [results[text] for text in request.require]


def decide_again(
    run: Run, images: ImageSet | None, request: AuditRequest, data: str | None
) -> tuple[Audit | None, list[GateResult]]:
    """The same for the gates of an earlier check of `data`. One that can no longer be decided is shown as not met."""
    lapsed = {text: why for text in request.require if (why := _why_lapsed(run, images, data, text))}
    request = replace(request, require=[text for text in request.require if text not in lapsed])
    audited, results = decide(run, images, request) if images else (current_audit(run, None, request), [])
    return audited, results + [Gate.parse(text).unmet(why) for text, why in lapsed.items()]


def _why_lapsed(run: Run, images: ImageSet | None, data: str | None, text: str) -> str | None:
    if images is None:
        return "the images are not at hand"
    if images.fingerprint != data:
        return "it was required of other images than these"
    try:
        if is_audit_gate(text):
            scope_of(Gate.parse(text), run.names, run.attribute_count)
    except InputError:
        return "no attribute has that name any more"
    return None


def _gate_measures(run: Run, images: ImageSet, require: list[str]) -> list[GateResult]:
    if not require:
        return []
    return (stored_evaluation(run, images, require) or evaluate(run, images, EvaluateOptions(require))).gates
