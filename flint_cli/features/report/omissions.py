"""What a check did not do, for want of time or because there was too much of it."""

from flint_cli.features.audit import left_out_of_audit
from flint_cli.features.report.contents import Report
from flint_cli.output.plain_words import counted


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
