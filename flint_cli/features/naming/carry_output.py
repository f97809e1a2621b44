"""Carried names as JSON and rows."""

from pathlib import Path

from flint_cli.features.naming.carrying import Carried, Match
from flint_cli.output.base import Output, write_rows
from flint_cli.support.files import Json


class CarriedOutput(Carried, Output):
    def to_dict(self) -> Json:
        return {
            "run": str(self.run.path),
            "from": str(self.old.path),
            "matched": [match.to_dict() for match in self.matched],
            "gone": [match.to_dict() for match in self.gone],
            "new": self.new,
        }

    def rows(self) -> list[Json]:
        return [match.to_dict() for match in self.matched + self.gone]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "matches.csv", list(Match.model_fields), self.rows())}
