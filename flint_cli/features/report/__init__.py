"""The verdict, and the page that shows a whole run. Each part of the page is a module in `sections/`."""

from flint_cli.features.report.contents import Report, bare_report, completed, images_if_at_hand, rebuilt_report
from flint_cli.features.report.omissions import left_out
from flint_cli.features.report.outcome import verdict
from flint_cli.features.report.page import ReportOutput
from flint_cli.features.report.requirements import decide

__all__ = [
    "Report",
    "ReportOutput",
    "bare_report",
    "completed",
    "decide",
    "images_if_at_hand",
    "left_out",
    "rebuilt_report",
    "verdict",
]
