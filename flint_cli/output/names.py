"""A run's names as JSON and rows."""

from pathlib import Path

from flint_cli.engine.names import NameList
from flint_cli.output.base import Output, named, write_rows
from flint_cli.support.files import Json


class NamesOutput(NameList, Output):
    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "names": self.rows(), "gone": self.gone}

    def rows(self) -> list[Json]:
        return [named(self.run, attribute) for attribute in self.names]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "names.csv", ("attribute", "name"), self.rows())}
