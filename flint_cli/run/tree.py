"""The decision-tree head: a shallow tree over Φ that predicts what f predicts, kept as plain data."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Tree:
    """One entry per node, the root first. At a leaf, `attribute` is −1."""

    attribute: list[int]
    threshold: list[float]
    below: list[int]
    above: list[int]
    predicted: list[int]
    samples: list[int]

    @classmethod
    def fit(cls, values: Tensor, predicted: Tensor, depth: int, leaves: int) -> "Tree":
        """Fit attribute `values` (N, J) to f's classes (N,)."""
        from sklearn.tree import DecisionTreeClassifier

        # The least gain stops splits that only make a leaf purer without changing many answers.
        model = DecisionTreeClassifier(
            max_depth=depth, max_leaf_nodes=leaves, min_impurity_decrease=0.04 / leaves, random_state=0
        )
        nodes = model.fit(values.numpy(), predicted.numpy()).tree_
        return cls(
            attribute=nodes.feature.clip(-1).tolist(),
            threshold=nodes.threshold.tolist(),
            below=nodes.children_left.tolist(),
            above=nodes.children_right.tolist(),
            predicted=model.classes_[nodes.value[:, 0].argmax(1)].tolist(),
            samples=nodes.n_node_samples.tolist(),
        )

    def fits(self, attributes: int, classes: int) -> bool:
        """Whether this is a whole tree over so many attributes and classes."""
        columns = (self.attribute, self.threshold, self.below, self.above, self.predicted, self.samples)
        if not self.attribute or len({len(column) for column in columns}) > 1:
            return False
        questions = [node for node, attribute in enumerate(self.attribute) if attribute >= 0]
        linked = all(node < child[node] < len(child) for node in questions for child in (self.below, self.above))
        return linked and max(self.attribute) < attributes and max(self.predicted) < classes

    def path(self, values: list[float]) -> list[int]:
        """The nodes from the root to the leaf that one image's attribute values reach."""
        nodes = [0]
        while (attribute := self.attribute[nodes[-1]]) >= 0:
            branch = self.above if values[attribute] > self.threshold[nodes[-1]] else self.below
            nodes.append(branch[nodes[-1]])
        return nodes

    def predict(self, values: Tensor) -> Tensor:
        """Classes (N,) for attribute values (N, J)."""
        return torch.tensor([self.predicted[self.path(row)[-1]] for row in values.tolist()])
