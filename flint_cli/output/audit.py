"""An audit as JSON, CSV, Markdown and a picture."""

from pathlib import Path

from PIL import Image

from flint_cli.engine.audit import Audit
from flint_cli.output.base import Output, named_columns, with_name, write_rows
from flint_cli.output.pictures.audit import audit_picture
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.summary import Rows, markdown_summary, markdown_table, number, percent
from flint_cli.support.files import Json, write_json, write_text

PAIR_HEADINGS = ("Class", "Attribute", "Relevance", "Share", "Drop", "Random drop", "Flip")
COLUMNS = (
    *("class", "attribute", "name", "relevance", "share", "drop", "drop_random", "flip"),
    *("area", "strength", "rank", "trials"),
)


class AuditOutput(Audit, Output):
    def to_dict(self) -> Json:
        gates = [gate.to_dict() for gate in self.gates]
        return {"run": str(self.run.path), "images": self.images, "pairs": self.rows(), "gates": gates}

    def rows(self) -> list[Json]:
        return [with_name(self.run, pair) for pair in self.pairs]

    def picture(self) -> Image.Image:
        shown = [(self.run.label(pair.attribute), pair, case) for pair, case in self.demonstrations]
        return audit_picture(shown, self.run.classes)

    def pair_rows(self) -> Rows:
        """Each class's three strongest pairs."""
        return [
            (
                pair.class_name,
                self.run.label(pair.attribute),
                number(pair.relevance),
                percent(pair.share),
                number(pair.drop),
                number(pair.drop_random),
                percent(pair.flip),
            )
            for pair in self.pairs
            if pair.rank <= 3
        ]

    def markdown(self) -> str:
        table = markdown_table(PAIR_HEADINGS, self.pair_rows())
        return markdown_summary("flint audit", self.run.path, self.gates, [], [table])

    def write(self, folder: Path) -> Json:
        files = {
            "picture": str(save_picture(folder / "audit.png", self.picture())),
            "csv": write_rows(folder / "audit.csv", named_columns(self.run, COLUMNS), self.rows()),
        }
        write_text(folder / "audit.md", self.markdown())
        write_json(folder / "audit.json", self.to_dict() | files)
        return files
