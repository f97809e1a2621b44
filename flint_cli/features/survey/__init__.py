"""A questionnaire that tests the names on readers."""

from flint_cli.features.survey.output import SurveyOutput
from flint_cli.features.survey.questions import survey
from flint_cli.features.survey.scores import score_answers
from flint_cli.features.survey.scores_output import SurveyScoresOutput

__all__ = ["SurveyOutput", "SurveyScoresOutput", "score_answers", "survey"]
