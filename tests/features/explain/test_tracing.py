"""The experiment on one image, and the training images like it."""

import json
from pathlib import Path

import pytest
import torch
from conftest import flint
from PIL import Image

import flint_cli
from flint_cli.features.explain import tracing
from flint_cli.run.remembered import Suspect


def test_a_copy_of_a_training_image_finds_it_first_and_only_it_is_marked(run, shapes, monkeypatch):
    original = shapes / "train/ring/007.png"
    Image.open(original).resize((16, 16)).save("copy.bmp")
    suspects = [
        Suspect(image="", split=split, index=index, label="ring", suggested="dot", score=0.9, probable=True)
        for split, indices in (("train", [87]), ("test", range(120)))
        for index in indices
    ]
    monkeypatch.setattr(tracing, "stored_suspects", lambda run: suspects)
    first, *others = flint("explain", "copy.bmp", "--json").json["traces"][0]["neighbours"]
    assert first == {"image": str(original), "label": "ring", "suspect": True, "suggested": "dot", "near_copy": True}
    assert [(one["label"], one["suspect"], one["near_copy"]) for one in others] == [("ring", False, False)] * 4
    assert "007.png (ring; near copy; suspect: dot?)" in flint("explain", "copy.bmp", "--no-pictures", "--trace").out


def test_the_answer_without_a_region_is_the_classifiers_own(opened, shapes):
    run, _, _ = opened
    (result,) = flint_cli.explain(run, shapes / "test/ring/000.png", pictures=False, trace=True, out="out")
    without = result.traces[0].without
    chances = run.model.predictor.logits(without.pixels[None]).softmax(1)[0]
    assert without.pixels.max() < 0.5  # The ring is white, on a dark background.
    assert without.probability == pytest.approx(float(chances[run.classes.index("ring")]))
    assert without.predicted == run.classes[chances.argmax()]
    assert without.probability < result.probability


def test_without_pictures_or_training_images_an_explanation_still_comes(run, shapes):
    image = shapes / "test/dot/000.png"
    assert "traces" not in flint("explain", image, "--no-pictures", "--json").json
    (run / "recipe.yaml").write_text((run / "recipe.yaml").read_text().replace("shapes", "gone"))
    outcome = flint("explain", image, "--json")
    assert "moved or changed" in outcome.err
    assert [(bool(trace["without"]), trace["neighbours"]) for trace in outcome.json["traces"][:1]] == [(True, [])]


def test_a_run_without_thumbnails_draws_no_training_image(run, shapes):
    def images_drawn():
        flags = ("--top", 1, "--format", "svg", "--out", "out", "--force", "--json")
        return Path(flint("explain", shapes / "test/dot/000.png", *flags).json["picture"]).read_text().count("<image")

    usual = images_drawn()
    (run / "recipe.yaml").write_text((run / "recipe.yaml").read_text().replace("thumbnails: true", "thumbnails: false"))
    assert images_drawn() == usual - 5


def test_an_answer_rests_on_a_shortcut_only_by_its_class_and_a_relevant_attribute(run, shapes):
    opened = flint_cli.open_run(run)
    image = shapes / "test/ring/000.png"
    weakest, *_, strongest = torch.argsort(flint_cli.explain(opened, image, pictures=False)[0].relevance).tolist()
    logo = {"class": "ring", "attributes": [weakest, strongest], "kind": "mark", "words": "a logo", "proven": True}
    changes = [{"attributes": [weakest]}, {"class": "dot"}, {"kind": "object"}, {"decision": "accepted"}]
    findings = [logo, *(logo | change for change in changes)]
    (run / "audit").mkdir()
    for weights, alerts in ((opened.weights_digest, 1), ("another model's", 0)):
        (run / "audit/audit.json").write_text(json.dumps({"findings": findings, "provenance": {"weights": weights}}))
        out = flint("explain", image, "--no-pictures").out
        assert out.count("shortcut") == out.count("This answer rests on a proven shortcut: a logo.") == alerts
