"""`model.thresholds`: every command sees the decisions that the user's own code would make."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import CLASSES, flint, sets
from PIL import Image

import flint_cli
from flint_cli.classifiers.scores import Scores
from flint_cli.config.recipe_files import load_recipe, parse_overrides

QUICK = sets("train.min_steps=10", "train.epochs=1", "interpreter.attributes=4", "ampi.steps=1")


def decisions(probabilities, thresholds):
    scores = Scores(form="probabilities", thresholds=thresholds)
    return scores.logits(torch.tensor(probabilities), len(probabilities)).argmax(1).tolist()


def test_a_class_is_the_answer_exactly_where_it_is_over_its_threshold():
    assert decisions([[0.19], [0.21]], {1: 0.2}) == [0, 1]
    assert decisions([[0.78, 0.01, 0.21], [0.40, 0.41, 0.19]], {2: 0.2}) == [2, 1]
    assert decisions([[0.05, 0.06, 0.89], [0.08, 0.01, 0.91]], {2: 0.9}) == [1, 2]


def test_of_several_classes_over_their_thresholds_the_furthest_wins():
    # Odds of 1/4 are 2.25 times 1/9, and odds of 1 are 1.5 times 2/3.
    assert decisions([[0.3, 0.2, 0.5], [0.45, 0.05, 0.5], [0.6, 0.05, 0.35]], {1: 0.1, 2: 0.4}) == [1, 2, 0]


@pytest.mark.parametrize("thresholds", [{1: 0.2}, {0: 0.8}, {0: 0.8, 1: 0.2}])
def test_with_two_classes_the_log_odds_move_by_the_threshold(thresholds):
    logits = Scores(thresholds=thresholds).logits(torch.tensor([[1.0, 3.0], [50.0, -50.0]]), 2)
    assert (logits[:, 1] - logits[:, 0]).tolist() == pytest.approx([2 + math.log(4), -100 + math.log(4)])


@pytest.mark.parametrize(
    ("setting", "name"), [("model.thresholds.St. Bernard=0.2", "St. Bernard"), ("model.thresholds={yes: 0.2}", "yes")]
)
def test_a_class_name_is_taken_as_it_is_written(setting, name):
    assert load_recipe([], parse_overrides([setting])).model.thresholds == {name: 0.2}


def test_every_command_sees_the_users_decisions(own_model, shapes):
    model, weights, net = own_model
    paths = sorted(shapes.glob("test/*/*.png"))
    pixels = torch.tensor(np.stack([Image.open(path) for path in paths]))[:, None] / 255
    chances = net(pixels).detach().double().softmax(1)
    # Halfway between two dots, so that about half of them are no longer called so.
    limit = float(chances[12:24, 1].sort().values[5:7].mean())
    expected = torch.where(chances[:, 1] > limit, 1, 2 * (chances[:, 2] > chances[:, 0]))
    wrong = int((expected != torch.arange(3).repeat_interleave(12)).sum())
    assert not torch.equal(expected, chances.argmax(1))
    flags = ("--model", model, "--weights", weights, "--data", shapes, *QUICK, "--no-names", "--out", "run", "--json")
    checked = flint("check", *flags, *sets(f"model.thresholds.dot={limit}")).json
    assert checked["mistakes"] == wrong
    assert "It answers dot over a probability of" in Path(checked["report"]).read_text()
    explained = flint("explain", shapes / "test", "--run", "run", "--trust-code", "--no-pictures", "--json").lines
    assert [row["predicted"] for row in explained] == [CLASSES[c] for c in expected]
    # The audit's experiments ask the predictor for its logits.
    predictor = flint_cli.open_run("run", trust_code=True, device="cpu").model.predictor
    assert torch.equal(predictor.logits(pixels).argmax(1), expected)
    assert "model.thresholds was" in flint("check", *flags, *sets("model.thresholds.dot=0.5"), status=2).err
    again = ("posthoc", "--model", "run", "--data", shapes, "--trust-code", *QUICK)
    flint(*again, "--out", "kept")
    flint(*again, "--out", "cleared", *sets("model.thresholds={}"))
    accuracies = [json.loads(Path(name, "metrics.json").read_text())["accuracy"] for name in ("kept", "cleared")]
    plain = (chances.argmax(1) == torch.arange(3).repeat_interleave(12)).float().mean()
    assert accuracies == pytest.approx([1 - wrong / 36, float(plain)])


@pytest.mark.parametrize(
    ("command", "setting", "message"),
    [
        ("posthoc", "model.thresholds.dots=0.2", "no class 'dots'. Did you mean 'dot'?"),
        ("posthoc", "model.thresholds.dot=20", "less than 1"),
        ("train", "model.thresholds.dot=0.2", "for a frozen classifier"),
    ],
)
def test_a_threshold_that_cannot_hold_is_refused(own_model, shapes, recipe, command, setting, message):
    flags = ("--model", own_model[0], "--weights", own_model[1]) if command == "posthoc" else ("--recipe", recipe)
    assert message in flint(command, *flags, "--data", shapes, *sets(setting), status=2).err
