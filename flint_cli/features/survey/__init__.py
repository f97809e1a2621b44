"""A questionnaire that tests the names on readers."""

# ruff: noqa: F401
from flint_cli.features.survey.questions import Survey, survey
from flint_cli.features.survey.scores import SurveyScores, score_answers
