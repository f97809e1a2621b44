import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from flint_cli.interpreter.model import Reading
from flint_cli.interpreter.network import Attributes
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.run.predictions import Predictions
from flint_cli.run.scan import scan
from flint_cli.run.tree import Tree

HEAD = torch.tensor([[2.0, 0.0, -5.0], [-1.0, 1.0, -5.0], [0.5, 0.5, -5.0], [1.0, 1.0, 1.0]])
VALUES = torch.tensor([[1.0, 0, 2, 0], [2.0, 1, 0, 0], [0.0, 3, 2, 0], [4.0, 0, 0, 0]])


def scanned(values, head, labels, batch, top=3, logits=None):
    logits = values @ head if logits is None else logits
    chunks = torch.arange(len(values)).split(batch)
    parts = [Predictions.of(i, labels[i], Reading(logits[i], values[i] @ head, Attributes(values[i]))) for i in chunks]
    return scan(parts, head, top)


def test_local_relevance_on_paper():
    alpha = contributions(VALUES[:3], HEAD, torch.tensor([0, 0, 1]))
    assert alpha.tolist() == [[2, 0, 1, 0], [4, -1, 0, 0], [0, 3, 1, 0]]
    assert local_relevance(alpha)[:2].tolist() == [[1, 0, 0.5, 0], [1, -0.25, 0, 0]]
    assert local_relevance(torch.tensor([[1.0, -4.0], [0.0, 0.0]])).tolist() == [[0.25, -1], [0, 0]]


def test_global_relevance_on_paper_with_a_class_never_predicted_and_a_dead_attribute():
    found = scanned(VALUES, HEAD, torch.tensor([0, 0, 1, 2]), batch=3)
    assert found.relevance[0].tolist() == pytest.approx([1, -0.25 / 3, 0.5 / 3, 0])
    assert found.samples.tolist() == [3, 1, 0]
    assert found.value(2, 0) is None
    assert found.dead.tolist() == [False, False, False, True]
    assert relevant_attributes(found.relevance, 0.2) == [[0], [1, 2], []]


def test_mas_go_by_label_else_by_prediction_and_skip_silent_images():
    assert scanned(VALUES, HEAD, torch.tensor([0, 0, 1, 2]), 2).mas(0, 0, 3) == [1, 0]
    unlabelled = scanned(VALUES, HEAD, torch.full((4,), -1), 2)
    assert unlabelled.mas(0, 0, 3) == [3, 1, 0]
    assert unlabelled.mas(0, 1, 3) == [1]
    assert unlabelled.mas(0, 3, 3) == []


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 9), st.sampled_from([2**-10, 1, 2**10]))
def test_a_streamed_scan_equals_the_definitions(seed, count, batch, scale):
    torch.manual_seed(seed)
    values, head, labels = torch.rand(count, 5) + 0.1, torch.randn(5, 3), torch.randint(3, (count,))
    found, chosen = scanned(scale * values, head, labels, batch), (values @ head).argmax(1)
    for c in range(3):
        alphas = [values[i] * head[:, c] for i in range(count) if chosen[i] == c]
        if alphas:
            expected = sum(alpha / max(abs(alpha)) for alpha in alphas) / len(alphas)
            assert torch.allclose(found.relevance[c], expected, atol=1e-5)
            assert found.relevance[c].abs().max() <= 1
        else:
            assert found.relevance[c].isnan().all()
        for j in range(5):
            members = [i for i in range(count) if labels[i] == c]
            assert found.mas(c, j, 3) == sorted(members, key=lambda i: -values[i, j])[:3]


def test_the_stored_tree_predicts_as_scikit_learn_does():
    values = torch.rand(300, 4)
    classes = 2 * values[:, :3].argmax(1) + 1
    tree = Tree.fit(values, classes, depth=3, leaves=6)
    reference = DecisionTreeClassifier(max_depth=3, max_leaf_nodes=6, min_impurity_decrease=0.04 / 6, random_state=0)
    fresh = torch.rand(200, 4)
    assert tree.predict(fresh).tolist() == reference.fit(values, classes).predict(fresh).tolist()
