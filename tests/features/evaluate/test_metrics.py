import pytest
import torch
from torch import nn

from flint_cli.features.evaluate.metrics import agreement, all_measures, overlap
from flint_cli.features.fit.accuracy import accuracy_warnings
from flint_cli.interpreter.local import interpret
from flint_cli.interpreter.regions import highest, peak
from flint_cli.run.predictions import Collector, Predictions
from flint_cli.support.statistics import auc, presence_levels, wilson_interval


def test_agreement_on_paper():
    labels, f, g = torch.tensor([[0, 0, 1, 1, 2], [0, 0, 0, 1, 1], [0, 0, 1, 1, 0]])
    answers = Predictions(torch.arange(5), labels, f, torch.ones(5), g, *torch.empty(3, 5, 0))
    found = agreement(answers, f, ["a", "b", "c"], [{"auc": None, "average_precision": None}] * 3)
    assert (found.accuracy, found.interpreter_accuracy, found.fidelity) == (0.6, 0.8, 0.6)
    assert (found.worst_class, found.worst_class_fidelity, found.fidelity_baseline) == ("b", 0.5, 0.6)
    assert (found.accuracy_when_agreeing, found.accuracy_when_disagreeing) == (1, 0)
    assert found.per_class["c"].fidelity is None
    assert [(row.images, row.labelled_images) for row in found.per_class.values()] == [(3, 2), (2, 2), (0, 1)]


def test_wilson_interval_matches_scipy():
    from scipy.stats import binomtest

    for hits, count in [(0, 7), (97, 100), (50, 50)]:
        expected = binomtest(hits, count).proportion_ci(method="wilson")
        assert wilson_interval(hits, count) == pytest.approx(list(expected), abs=1e-6)


def test_overlap_on_paper():
    maps = torch.tensor([[1.0, 0, 0], [2.0, 0, 0], [0, 0, 3.0]])
    assert overlap([maps @ maps.T]) == pytest.approx(2 / 3)
    assert overlap([]) is None


def test_the_batch_size_changes_no_measure(opened):
    run, images, _ = opened
    found = []
    for images.batch_size in (5, 64):
        collector = Collector(len(images), 6, 0)
        measures, _ = all_measures(run.model, images, run.manifest, run.scan, run.tree, 0.05, collector)
        found.append({key: value for key, value in measures if isinstance(value, float)})
    assert found[0] == pytest.approx(found[1], rel=1e-4)


def test_levels_and_ranks_on_paper():
    assert presence_levels(torch.tensor([[0.0], [0], [1], [9], [9], [16]])).tolist() == [4]
    assert auc(torch.tensor([1.0, 3]), torch.tensor([0.0, 1])) == 0.875


def test_regions():
    assert highest(torch.zeros(2, 1, 10, 10), 0.3).sum((1, 2, 3)).tolist() == [30, 30]
    assert peak(torch.tensor([[0.0, 0, 0, 1], [0, 0, 0, 0]])) == (0.875, 0.25)


def test_contributions_add_up_to_the_class_score(opened):
    run, _, pixels = opened
    scores = run.model(pixels).scores.amax(1).tolist()
    assert [float(found.contributions.sum()) for found in interpret(run.model, pixels)] == pytest.approx(
        scores, abs=1e-4
    )


def test_maps_change_when_the_predictor_is_randomised(opened):
    run, _, pixels = opened
    before = run.model(pixels).attributes.maps
    correlations = []
    # In so small a model, one draw of random filters can resemble the trained ones by chance.
    for _ in range(9):
        for layer in run.model.predictor.modules():
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
        after = run.model(pixels).attributes.maps
        correlations.append(torch.corrcoef(torch.stack([before.flatten(), after.flatten()]))[0, 1])
    assert torch.stack(correlations).mean() < 0.5


def test_warnings_about_the_classifier():
    labels = torch.arange(3).repeat(20)
    assert accuracy_warnings(labels, labels, ["a", "b", "c"]) == []
    assert accuracy_warnings((labels + 1) % 3, labels, ["a", "b", "c"])[0].endswith("--classes c,a,b")
    assert "near chance" in accuracy_warnings(torch.zeros_like(labels), labels, ["a", "b", "c"])[0]
