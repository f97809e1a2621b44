"""Readers' answers as JSON and rows."""

from pathlib import Path

from flint_cli.features.survey.scores import SurveyScores
from flint_cli.output.base import Output
from flint_cli.support.files import Json, write_json


class SurveyScoresOutput(SurveyScores, Output):
    def to_dict(self) -> Json:
        counts = {"readers": self.readers, "unanswered": self.unanswered}
        return counts | {"right": self.right.to_dict(), "wrong": self.wrong.to_dict()}

    def rows(self) -> list[Json]:
        return [{"description": "right"} | self.right.to_dict(), {"description": "wrong"} | self.wrong.to_dict()]

    def write(self, folder: Path) -> Json:
        return {"scores": str(write_json(folder / "scores.json", self.to_dict()))}
