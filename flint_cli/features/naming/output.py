"""A run's names, the suggested ones and the result of a search, as JSON and rows."""

from dataclasses import asdict
from pathlib import Path

from flint_cli.features.naming.editing import NameList, list_names
from flint_cli.features.naming.suggestions import Search, Suggested
from flint_cli.output.base import Output, name_keys, named, named_columns, write_rows
from flint_cli.support.files import Json


class NamesOutput(NameList, Output):
    def to_dict(self) -> Json:
        changes = {"accepted": self.accepted, "unwanted": self.unwanted}
        listed = {"run": str(self.run.path), "names": self.rows(), "gone": self.gone}
        return listed | {key: numbers for key, numbers in changes.items() if numbers is not None}

    def rows(self) -> list[Json]:
        return [name_keys(self.run, attribute) for attribute in self.names]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "names.csv", list(name_keys(self.run, 0)), self.rows())}


class SuggestedOutput(Suggested, Output):
    def to_dict(self) -> Json:
        listed = NamesOutput.of(list_names(self.run)).to_dict()
        return listed | {"namer": self.namer, "suggestions": self.rows()}

    def rows(self) -> list[Json]:
        return [asdict(entry) for entry in self.suggestions]

    def write(self, folder: Path) -> Json:
        rows = [row | {"alternatives": "; ".join(row["alternatives"])} for row in self.rows()]
        return {"csv": write_rows(folder / "suggestions.csv", list(rows[0]), rows)}


class SearchOutput(Search, Output):
    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "search": self.phrase, "matches": self.rows()}

    def rows(self) -> list[Json]:
        return [named(self.run, attribute) | {"score": score} for attribute, score in self.scores.items()]

    def write(self, folder: Path) -> Json:
        columns = named_columns(self.run, ("attribute", "name", "score"))
        return {"csv": write_rows(folder / "search.csv", columns, self.rows())}
