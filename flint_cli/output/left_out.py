"""What a check did not do, for want of time or because there was too much of it."""

from flint_cli.audit import Audit
from flint_cli.engine.report import Report
from flint_cli.output.plain_words import counted

CAUSES = {"cap": "as there are so many; flint audit --all tries them", "time": "for want of time"}


def left_out(report: Report) -> list[str]:
    data = report.run.manifest.data
    lines = []
    if data.listed and (fitted := data.fitted or data.images["train"]) < data.listed["train"]:
        lines.append(f"The interpreter was fitted to {fitted:,} of the {data.listed['train']:,} training images.")
    if data.listed and data.images["test"] < data.listed["test"]:
        lines.append(f"Only {data.images['test']:,} of the {data.listed['test']:,} test images were used.")
    if report.audit:
        lines += left_out_of_audit(report.audit)
    if report.undrawn:
        lines.append(f"AM+PI was not drawn for {counted(report.undrawn, 'attribute')}, for want of time.")
    return lines


def left_out_of_audit(audit: Audit) -> list[str]:
    lines = []
    for cause, words in CAUSES.items():
        if skipped := [finding.is_suspect for finding in audit.tested if finding.left_out == cause]:
            suspects = counted(skipped.count(True), "possible shortcut")
            lines.append(f"The audit did not try {suspects} and {counted(skipped.count(False), 'subject')}, {words}.")
    if audit.unpaired_classes:
        lines.append(
            f"Single attributes were not tested in {audit.unpaired_classes:,} of the classes, {CAUSES['cap']}."
        )
    return lines
