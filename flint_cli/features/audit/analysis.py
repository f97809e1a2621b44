"""The audit, as part of a check."""

from flint_cli.features.audit.auditor import AuditRequest
from flint_cli.features.audit.output import AuditOutput, strips_of
from flint_cli.features.audit.request import current_audit, reviewed
from flint_cli.features.audit.requirements import MEASURES
from flint_cli.features.audit.result import stored_audit
from flint_cli.gates import Gate
from flint_cli.verdict import Analysis, Context, Doubt, Result

# Of the time that is left. Slices and the page need the rest.
TIME_SHARE = 0.7
# Testing each attribute by itself takes minutes, unless they are few and the images small.
MOST_PAIRED_ATTRIBUTES = 32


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
