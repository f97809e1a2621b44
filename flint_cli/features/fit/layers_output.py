"""A model's layers as JSON and rows."""

from pathlib import Path

from flint_cli.features.fit.layer_list import LayersResult
from flint_cli.output.base import Output, write_rows
from flint_cli.support.files import Json

COLUMNS = ("name", "layout", "channels", "rows", "columns", "reordered", "chosen")
HEADINGS = ("Layer", "Channels", "Grid", "Layout", "Chosen")


class LayersOutput(LayersResult, Output):
    def to_dict(self) -> Json:
        layers = [
            {
                "name": tap.name,
                "layout": tap.layout,
                "channels": tap.channels,
                "grid": list(tap.grid),
                "reordered": tap.order is not None,
                "chosen": tap in self.chosen,
            }
            for tap in self.taps
        ]
        return {
            "model": self.model,
            "input": list(self.input_shape),
            "layers": layers,
            "repeated": self.repeated,
            "unplaced": self.unplaced,
        }

    def rows(self) -> list[Json]:
        """Each layer that can be tapped, in the order in which they finish."""
        rows = []
        for layer in self.to_dict()["layers"]:
            layer["rows"], layer["columns"] = layer["grid"]
            rows.append({column: layer[column] for column in COLUMNS})
        return rows

    def table(self) -> list[tuple[str, ...]]:
        """The rows under HEADINGS."""
        return [
            (tap.name, str(tap.channels), tap.size, tap.arrangement, "yes" if tap in self.chosen else "")
            for tap in self.taps
        ]

    def write(self, folder: Path) -> Json:
        return {"csv": write_rows(folder / "layers.csv", COLUMNS, self.rows())}
