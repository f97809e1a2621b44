"""Balanced accuracy and the AUC, as measures and as gates."""

import shutil
from pathlib import Path

import pytest
import torch
from conftest import flint, write_shapes
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import flint_cli
from flint_cli.classifiers.tasks import SINGLE_LABEL
from flint_cli.features.evaluate import metrics
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.predictions import Predictions


def areas(labels, logits):
    rows, labels, logits = torch.arange(len(labels)), torch.tensor(labels), torch.tensor(logits)
    answers = Predictions(rows, labels, *[logits.argmax(1)] * 3, *torch.empty(3, len(rows), 0))
    return [row["auc"] for row in metrics.rankings(SINGLE_LABEL, answers, logits, logits)]


def test_auc_on_paper():
    # Three of the four pairs are in order, though every probability rounds to 1. The last image has no label.
    logits = [[0.0, 20.0], [0.0, 24.0], [0.0, 22.0], [0.0, 26.0], [0.0, 30.0]]
    assert areas([0, 0, 1, 1, -1], logits) == [0.75, 0.75]
    assert areas([0] * 5, logits) == areas([-1] * 5, logits) == [None, None]


def test_the_scores_that_are_kept_are_bounded(run, monkeypatch):
    kept = []
    rankings = metrics.rankings
    monkeypatch.setattr(metrics, "MOST_SCORES", 60)
    monkeypatch.setattr(metrics, "rankings", lambda *given: kept.extend(given[2:]) or rankings(*given))
    found = flint("evaluate", "--run", run, "--deletion-images", 0, "--json").json
    assert ([scores.numel() for scores in kept], found["images"]) == ([60, 60], 36)
    assert found["auc"] > 0.95


@pytest.fixture
def lopsided(tmp_path):
    """30 bars, 30 dots, and 12 images labelled as rings, of which 8 show dots."""
    data = write_shapes(tmp_path / "lopsided", 30, seed=2)
    for number in range(30):
        if number < 8:
            shutil.copy(data / f"dot/{number:03}.png", data / f"ring/{number:03}.png")
        elif number >= 12:
            (data / f"ring/{number:03}.png").unlink()
    return data


def test_both_agree_with_scikit_learn_and_can_be_gated(run, lopsided):
    opened = flint_cli.open_run(run, device="cpu")
    images = open_images(opened, DataChoice(lopsided), "test")
    chances = opened.model.predictor.logits(images.pixels(torch.arange(len(images)))).double().softmax(1)
    gates = ["accuracy>=0.8", "balanced_accuracy>=0.8", "auc>=0.6", "auc[bar]>=0.9", "balanced_accuracy<=0.05"]
    flags = [word for gate in gates for word in ("--require", gate)]
    found = flint("evaluate", "--run", run, "--data", lopsided, *flags, "--json", status=3).json
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(images.labels, chances.argmax(1)))
    assert found["auc"] == pytest.approx(roc_auc_score(images.labels, chances, multi_class="ovr"), abs=1e-3)
    assert [gate["met"] for gate in found["gates"]] == [True, False, True, True, False]
    # Eight of the 72 files are copies of others, and a picture counts once.
    assert [gate["images"] for gate in found["gates"]] == [64, 12, 12, 30, 12]


def test_a_class_with_no_images_fails_a_gate_on_the_mean_of_classes(run, tmp_path):
    data = write_shapes(tmp_path / "two", 30, ["bar", "dot"], seed=2)
    flags = ("--require", "balanced_accuracy>=0.5", "--require", "auc>=0.5", "--json")
    for gate in flint("evaluate", "--run", run, "--data", data, *flags, status=3).json["gates"]:
        assert (gate["met"], gate["images"]) == (False, 0)
        assert gate["value"] > 0.5
        assert "ring" in gate["note"]


@pytest.mark.parametrize("number", [1, 2])
def test_a_run_of_an_earlier_release_has_a_balanced_accuracy(number):
    run = flint_cli.open_run(Path(__file__).parents[2] / f"stored/format-{number}")
    recalls = [row["accuracy"] for row in run.metrics["per_class"].values()]
    assert run.metrics["balanced_accuracy"] == pytest.approx(sum(recalls) / len(recalls))


def test_a_check_measures_the_auc_that_an_earlier_release_did_not_store():
    shutil.copytree(Path(__file__).parents[2] / "stored/format-2", "old")
    gates = ("--require", "auc>=0.5", "--require", "balanced_accuracy>=0.1")
    checked = flint("check", "--run", "old", "--no-names", *gates, "--json").json
    assert [gate["value"] for gate in checked["gates"]] == [checked["auc"], checked["balanced_accuracy"]]


def test_every_number_that_is_printed_can_be_required(run):
    found = flint("evaluate", "--run", run, "--deletion-images", 20, "--json").json
    gates = [f"{key}>=0" for key, value in found.items() if isinstance(value, int | float)]
    gates += [f"{key}[dot]>=0" for key in found["per_class"]["dot"]]
    decided = flint_cli.evaluate(flint_cli.open_run(run), require=gates, deletion_images=20).gates
    assert [gate.require for gate in decided] == gates
    assert "negatives[CLASS]" in flint("evaluate", "--run", run, "--require", "negatives>=1", status=2).err
