"""A questionnaire that tests the names on readers."""

# ruff: noqa: F401
from flint_cli.features.survey.study import Survey, SurveyScores, score_answers, survey
