"""The page that shows a whole run. `contents` gathers the analyses' results, and the other modules only draw them."""

# ruff: noqa: F401
from flint_cli.features.report.contents import bare_report, images_if_at_hand, remembered_report
from flint_cli.features.report.findings import standing_words
from flint_cli.features.report.page import ReportOutput, completed
