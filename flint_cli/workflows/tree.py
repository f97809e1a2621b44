"""The decision-tree head as a picture."""

from pathlib import Path
from typing import Any

from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.pictures.tree import tree_picture
from flint_cli.run.run import Run


def write_tree(run: Run, out: Path) -> dict[str, Any]:
    fidelity = run.metrics["tree_fidelity"]
    picture = tree_picture(run.tree, run.classes, run.labels, run.examples, fidelity)
    return {"run": str(run.path), "tree_fidelity": fidelity, "picture": str(save_picture(out / "tree.png", picture))}
