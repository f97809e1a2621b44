"""The decision-tree head as rows and a picture."""

from dataclasses import asdict
from pathlib import Path

from PIL import Image

from flint_cli.features.explain.decision_tree import TreeResult
from flint_cli.features.explain.output.tree_picture import tree_picture
from flint_cli.output.base import Output
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.support.files import Json


class TreeOutput(TreeResult, Output):
    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "tree_fidelity": self.tree_fidelity}

    def rows(self) -> list[Json]:
        """Each node, the root first."""
        columns = asdict(self.tree) | {"predicted": [self.run.answers[c] for c in self.tree.predicted]}
        nodes = range(len(self.tree.attribute))
        return [{"node": node} | {key: column[node] for key, column in columns.items()} for node in nodes]

    def picture(self) -> Image.Image:
        return tree_picture(self.tree, self.run.answers, self.run.labels, self.run.examples, self.tree_fidelity)

    def write(self, folder: Path) -> Json:
        return {"picture": str(save_picture(folder / "tree.png", self.picture()))}
