"""The report and the survey. `save(folder)` writes each as a page."""

from collections.abc import Sequence
from pathlib import Path

from flint_cli.api.arguments import Data, data_choice
from flint_cli.engine import report as report_engine
from flint_cli.engine.survey import survey
from flint_cli.engine.survey_scores import score_answers
from flint_cli.output.report import ReportOutput
from flint_cli.output.survey import SurveyOutput
from flint_cli.output.survey_scores import SurveyScoresOutput
from flint_cli.run.run import Run


def report(run: Run, data: Data | None = None, *, split: str | None = None, skip_bad: bool = False) -> ReportOutput:
    """The whole run, for one HTML file."""
    images = report_engine.images_if_at_hand(run, data_choice(run, data, split, skip_bad))
    return ReportOutput.of(report_engine.report(run, images, report_engine.ReportOptions()))


def survey_make(run: Run, *, seed: int = 0) -> SurveyOutput:
    """A questionnaire on the named attributes."""
    return SurveyOutput.of(survey(run, seed))


def survey_score(files: Sequence[str | Path], key: str | Path) -> SurveyScoresOutput:
    """Score readers' answers against a key file, or a folder of them."""
    return SurveyScoresOutput.of(score_answers([Path(file) for file in files], Path(key)))
