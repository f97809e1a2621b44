"""Deciding gates on measures, the audit, the data and the field together, and again for the next page."""

from dataclasses import dataclass, replace

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import AUDIT_MEASURES, Audit, AuditRequest, current_audit, is_audit_gate, scope_of
from flint_cli.features.dataset import DATA_MEASURES, DataCheck, current_data_check
from flint_cli.features.drift import DRIFT_MEASURES, Drift, drift
from flint_cli.features.evaluate import EvaluateOptions, evaluate, stored_evaluation
from flint_cli.gates import Gate, GateResult
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError


@dataclass(frozen=True)
class Decided:
    """What the gates were decided on, and their results in the order in which they were given."""

    audit: Audit | None
    data: DataCheck | None
    drift: Drift | None
    gates: list[GateResult]


def decide(run: Run, images: ImageSet, request: AuditRequest, field: ImageSet | None) -> Decided:
    def on(measures: tuple[str, ...]) -> list[str]:
        return [text for text in request.require if Gate.parse(text).measure in measures]

    others = on((*AUDIT_MEASURES, *DATA_MEASURES, *DRIFT_MEASURES))
    results = _gate_measures(run, images, [text for text in request.require if text not in others])
    data = current_data_check(run, images, on(DATA_MEASURES))
    audited = current_audit(run, images, replace(request, require=on(AUDIT_MEASURES)))
    drifted = drift(run, field, on(DRIFT_MEASURES)) if field else None
    results += [gate for part in (audited, data, drifted) if part for gate in part.gates]
    by_text = {result.require: result for result in results}
    return Decided(audited, data, drifted, [by_text[text.strip()] for text in request.require])


def decide_again(
    run: Run, images: ImageSet | None, request: AuditRequest, data: str | None, field: ImageSet | None
) -> Decided:
    """The same for the gates of an earlier check of `data`. One that can no longer be decided is shown as not met."""
    lapsed = {text: why for text in request.require if (why := _why_lapsed(run, images, data, field, text))}
    request = replace(request, require=[text for text in request.require if text not in lapsed])
    found = (
        decide(run, images, request, field) if images else Decided(current_audit(run, None, request), None, None, [])
    )
    return replace(found, gates=found.gates + [Gate.parse(text).unmet(why) for text, why in lapsed.items()])


def _why_lapsed(run: Run, images: ImageSet | None, data: str | None, field: ImageSet | None, text: str) -> str | None:
    if images is None or (field is None and Gate.parse(text).measure in DRIFT_MEASURES):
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
