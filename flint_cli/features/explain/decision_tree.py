"""The decision tree that stands in for the linear head."""

from dataclasses import dataclass

from flint_cli.run.run import Run
from flint_cli.run.tree import Tree


@dataclass(frozen=True, eq=False, repr=False)
class TreeResult:
    run: Run
    tree: Tree
    tree_fidelity: float


def tree(run: Run) -> TreeResult:
    return TreeResult(run, run.tree, run.measures.tree_fidelity)
