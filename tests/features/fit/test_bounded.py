"""Work that stays bounded: the sample that grows, bf16, the audit's caps, and a check's budget."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import flint, sets
from torch import nn

import flint_cli
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.quick_pass import quick_logits, quick_pass, safe_margin
from flint_cli.classifiers.taps import Tap
from flint_cli.config.fields import parse_duration
from flint_cli.config.recipe_files import load_recipe
from flint_cli.data.appearance import Appearance
from flint_cli.data.images import Preprocessing
from flint_cli.features.audit import auditor
from flint_cli.features.audit import requirements as audit_engine
from flint_cli.features.fit import budget, training
from flint_cli.features.fit import post_hoc as posthoc
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.predictions import joined, read_images
from flint_cli.run.scored import predictions_of, stored_predictions
from flint_cli.support.errors import InputError

pytest_plugins = ["pages"]

QUICK = sets("train.min_steps=20", "train.min_images=0", "interpreter.attributes=4", "ampi.steps=1")


@pytest.fixture
def inputs(own_model, shapes):
    return ("--model", own_model[0], "--weights", own_model[1], "--data", shapes, *QUICK, "--device", "cpu")


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(posthoc, "FIRST_SMALL", 21)
    monkeypatch.setattr(posthoc, "USUAL_PER_CLASS", 1)
    monkeypatch.setattr(posthoc, "FEWEST_PER_CLASS", 1)


def grow_below(monkeypatch, size):
    monkeypatch.setattr(
        posthoc, "why_grow", lambda _, cache, *__: "it is told to" if len(cache.images) < size else None
    )


def test_any_start_of_the_order_has_the_rare_classes_whole():
    labels = np.array([0] * 90 + [1] * 7 + [2] * 3)
    order = posthoc.stratified_order(labels, 0)
    assert sorted(order) == list(range(100))
    assert np.bincount(labels[order[:9]]).tolist() == [3, 3, 3]
    assert np.bincount(labels[order[:20]]).tolist() == [10, 7, 3]


def test_a_rare_attribute_counts_only_if_it_is_strong():
    activations = torch.zeros(200, 3)
    activations[:100, 0] = activations[100:, 1] = 5
    activations[:4, 2] = 0.1
    assert not posthoc._has_rare_attribute(activations)
    activations[:4, 2] = 5
    assert posthoc._has_rare_attribute(activations)


def test_a_run_fitted_to_a_sample_speaks_of_the_whole_set(inputs):
    flint("posthoc", *inputs, *sets("train.sample=30"), "--out", "run")
    run = flint_cli.open_run("run", device="cpu", trust_code=True)
    images = open_images(run, DataChoice(), "train")
    kept = stored_predictions(run, images.fingerprint)
    assert kept.labels.bincount().tolist() == [10, 10, 10]
    exact = joined(read_images(run.model, images, ""))
    torch.testing.assert_close(kept.activations, exact.activations[kept.indices], rtol=0.02, atol=0.02)
    assert torch.isin(run.scan.top_images[run.scan.top_images >= 0].long(), kept.indices).all()
    assert predictions_of(run, images).indices.tolist() == list(range(120))


def test_the_sample_grows_for_as_long_as_the_fit_does_worse_on_fresh_images(inputs, small_samples, monkeypatch):
    monkeypatch.setattr(posthoc, "FEWEST_PER_ATTRIBUTE", 0)
    sizes = []
    for gap in (1.0, -1.0):
        monkeypatch.setattr(posthoc, "LARGEST_GAP", gap)
        flint("posthoc", *inputs, "--out", gap)
        sizes.append(json.loads(Path(f"{gap}/run.json").read_text())["data"]["fitted"])
    assert sizes == [21, 120]


def test_a_grown_fit_resumes_to_the_weights_of_an_unbroken_one(inputs, small_samples, monkeypatch):
    grow_below(monkeypatch, 84)
    assert "The sample grows, as it is told to." in flint("posthoc", *inputs, "--out", "whole").err
    write = training.write_history
    epochs = []

    def interrupt_third(*arguments):
        write(*arguments)
        epochs.append(1)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "write_history", interrupt_third)
    flint("posthoc", *inputs, "--out", "broken", status=130)
    assert "Resuming after epoch 1" in flint("posthoc", *inputs, "--out", "broken", "--resume").err
    assert Path("broken/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


def predictor_of(*layers):
    predictor = Predictor(nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 3)), Preprocessing((4, 4), 1), False)
    predictor.taps = [Tap("0", "channels-first", 4, (4, 4))]
    predictor.freeze()
    return predictor


def test_bf16_leaves_the_answers_and_the_mistakes_those_of_fp32():
    predictor = predictor_of(nn.Conv2d(1, 4, 1))
    pixels = 4 * torch.randn(3000, 1, 4, 4)
    exact = predictor.logits(pixels)
    labels = exact.argmax(1)
    labels[:100] = (labels[:100] + 1) % 3
    careless, _ = quick_pass(predictor, -1.0, pixels, torch.full((3000,), -1))
    assert not torch.equal(careless.argmax(1), exact.argmax(1))
    logits, _ = quick_pass(predictor, safe_margin(predictor, pixels[:16]), pixels, labels)
    assert torch.equal(logits.argmax(1), exact.argmax(1))
    torch.testing.assert_close(logits[:100], exact[:100])


def test_a_model_that_bf16_spoils_stays_in_fp32():
    first = nn.Conv2d(1, 4, 1)
    first.bias.data = -1000 * first.weight.data.flatten()
    assert safe_margin(predictor_of(first), 1000 + torch.rand(16, 1, 4, 4)) is None


def edits_classifier(predictor, pixels):
    images = SimpleNamespace(device=pixels.device, probe=lambda count: pixels[:count])
    return quick_logits(predictor, images, SimpleNamespace(train=SimpleNamespace(precision="bf16")))


def test_edits_in_bf16_get_the_answers_of_fp32_and_nearly_its_scores(monkeypatch):
    monkeypatch.setattr("flint_cli.support.devices._cpu_has_bf16", lambda: True)
    predictor = predictor_of(nn.Conv2d(1, 4, 1))
    pixels = 4 * torch.randn(3000, 1, 4, 4)
    exact = predictor.logits(pixels)
    logits = edits_classifier(predictor, pixels)(pixels)
    assert not torch.equal(logits, exact)
    assert torch.equal(logits.argmax(1), exact.argmax(1))
    assert (logits - exact).abs().mean() < 0.01 * exact.std()


def test_edits_stay_in_fp32_where_bf16_spoils_the_scores(monkeypatch):
    monkeypatch.setattr("flint_cli.support.devices._cpu_has_bf16", lambda: True)
    first = nn.Conv2d(1, 4, 1)
    first.bias.data = -1000 * first.weight.data.flatten()
    predictor = predictor_of(first)
    pixels = 1000 + torch.rand(16, 1, 4, 4)
    assert torch.equal(edits_classifier(predictor, pixels)(pixels), predictor.logits(pixels))


def test_a_thing_on_a_plain_ground_is_hidden_by_that_ground(opened):
    _, images, _ = opened
    assert Appearance.measure(images).fill == Appearance.measure(images).colour
    images.held = torch.zeros(len(images), 16, 16, 1, dtype=torch.uint8)
    images.held[:, 4:12, 4:12] = 200
    assert Appearance.measure(images).fill == [0]


def test_the_caps_say_what_they_left_out_and_never_pass_a_gate(stamped, monkeypatch):
    monkeypatch.setitem(auditor.MOST_CUES, "mark", 0)
    monkeypatch.setitem(auditor.MOST_CUES, "outside", 0)
    monkeypatch.setattr(audit_engine, "MOST_PAIRED_CLASSES", 1)
    audit = ("audit", "--run", stamped, "--trials", 20, "--json")
    capped = flint(*audit).json
    assert "mark" not in [finding["kind"] for finding in capped["findings"]]
    assert {row["left_out"] for row in capped["not_measured"] if row["kind"] == "mark"} == {"cap"}
    suspect = max(capped["evidence"], key=lambda row: (row["mark"] or 0) + (row["context"] or 0))
    assert {pair["class"] for pair in capped["pairs"]} == {suspect["class"]}
    assert len(capped["left_out"]) == 2
    assert flint("check", "--run", stamped, "--json").json["status"] == "inconclusive"
    flint("check", "--run", stamped, "--require", "effect[mark]<=0.05", status=3)
    whole = flint(*audit, "--all").json
    assert (whole["findings"][0]["kind"], whole["left_out"]) == ("mark", [])


@pytest.mark.parametrize(
    ("text", "seconds"), [("5m", 300), ("90s", 90), ("1h30m", 5400), (" 2 Min ", 120), ("1.5h", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text, "--budget") == seconds


@pytest.mark.parametrize("text", ["5", "", "0s", "-5m", "5ms", "soon", "1:30"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match="with a unit"):
        parse_duration(text, "--budget")


def test_a_budget_lowers_only_what_does_not_fit():
    pace = (0.001, 0.016)
    ample = load_recipe(["posthoc"], {})
    budget.fit_within(ample, 3600, pace, (5000, 3000), 2)
    assert ample == load_recipe(["posthoc"], {})
    tight = load_recipe(["posthoc"], {"train.min_steps": 900})
    budget.fit_within(tight, 100.01, pace, (5000, 3000), 2)
    assert (tight.data.limit, tight.data.test_limit, tight.train.sample, tight.train.min_steps) == (
        4000,
        1000,
        1000,
        500,
    )


def test_a_budgeted_check_says_what_it_left_out_and_resumes_with_the_same_images(inputs, monkeypatch):
    monkeypatch.setattr(budget, "measure_pace", lambda *_: (1e-9, 1e9))
    monkeypatch.setattr(budget, "FEWEST_IMAGES", 30)
    first = flint("check", *inputs, "--budget", "1h", "--json").json
    assert first["left_out"] == [
        "The interpreter was fitted to 30 of the 120 training images.",
        "Only 30 of the 36 test images were used.",
    ]
    assert first["left_out"][1] in Path(first["report"]).read_text()
    monkeypatch.setattr(budget, "measure_pace", lambda *_: (1e-9, 1e-9))
    again = flint("check", *inputs, "--budget", "1h", "--json").json
    assert (again["run"], again["left_out"]) == (first["run"], first["left_out"])


def test_with_no_time_the_likeliest_shortcut_is_still_tried_and_a_later_check_does_the_rest(stamped):
    for kept in ("audit/audit.test.safetensors", "cache/redrawn.run.safetensors"):
        (stamped / kept).unlink()
    rushed = flint("check", "--run", stamped, "--budget", "0.001s", "--json").json
    assert (rushed["status"], rushed["findings"][0]["kind"]) == ("shortcut", "mark")
    assert ["for want of time" in line for line in rushed["left_out"]] == [True, True, True]
    assert "no time" in rushed["unnamed"]
    assert flint("check", "--run", stamped, "--json").json["left_out"] == []
