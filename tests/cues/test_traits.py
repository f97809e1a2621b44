"""Tiles whose class is their stripes, and whose tint goes with the class: one classifier reads each."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import flint, sets
from PIL import Image
from sklearn.metrics import roc_auc_score

from flint_cli.cues.traits import Trait, candidates, search
from flint_cli.cues.traits.appearance import statistics
from flint_cli.cues.traits.candidates import Candidate
from flint_cli.embeddings.phrases import are_shipped
from flint_cli.experiment.counter_examples import correlation
from flint_cli.features.audit import auditor

NET = """
import torch
from torch import nn

def net(stripes, tint):
    cells, out = nn.Conv2d(3, 4, 4, stride=4, bias=False), nn.Linear(4, 2, bias=False)
    wave = torch.tensor([1.0, 1, -1, -1]) / 8
    hue = torch.tensor([1.0, 0, -1]).view(3, 1, 1).expand(3, 4, 4) / 8
    cells.weight.data = torch.stack([wave[:, None].expand(3, 4, 4), wave.expand(3, 4, 4), hue, -hue])
    out.weight.data = torch.tensor([[stripes, 0.0, tint, 0], [0, stripes, 0, tint]])
    return nn.Sequential(cells, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), out)

def sound():
    return net(8, 0)

def tainted():
    return net(1, 12)
"""
QUICK = sets("train.min_steps=20", "train.min_images=0", "data.search=false")
BOX = ("--subject", "0.2,0.2,0.8,0.8")


class Sketcher:
    """Stands in for the helper model. It sees both stripes and tint, and knows no words."""

    knows_words = False

    def vectors(self, images, indices):
        pixels = images.pixels(indices)
        steps = [pixels.diff(dim=axis).abs().mean((1, 2, 3))[:, None] for axis in (2, 3)]
        return F.normalize(torch.cat([*steps, pixels.mean((2, 3))], 1))


def write_tiles(root, count, usual, random):
    """The share `usual` have their own class's tint. Only the middle is painted, so a swap shows nothing."""
    y, x = np.mgrid[:24, :24]
    rows = []
    for number in range(2 * count):
        label = number % 2
        is_warm = (label == 0) == (number // 2 < usual * count)
        pixels = 128 + random.randint(-50, 50, (24, 24, 1)).repeat(3, 2)
        middle = (
            35 * np.array([1, 1, -1, -1])[(y, x)[label] % 4][..., None] + (1 if is_warm else -1) * np.r_[25, 0, -25]
        )
        pixels[6:18, 6:18] += middle[6:18, 6:18]
        path = root / ("across", "down")[label] / f"{'warm' if is_warm else 'cold'}-{root.name}-{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)
        rows.append(path)
    return rows


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiles")
    random = np.random.RandomState(0)
    (root / "net.py").write_text(NET)
    for name, count, usual in [("data/train", 100, 0.85), ("data/test", 100, 0.85), ("tied", 60, 1), ("field", 30, 0)]:
        write_tiles(root / name, count, usual, random)
    for name in ("sound", "tainted"):
        flint("posthoc", "--model", f"{root}/net.py:{name}", "--data", root / "data", *QUICK, "--out", root / name)
    return root


@pytest.fixture
def audit(world, monkeypatch):
    monkeypatch.setattr(auditor, "embedder_for", lambda run, download: Sketcher())
    monkeypatch.setenv("FLINT_TRUST_CODE", "1")

    def run(name, *flags, command=("audit", "--no-pairs"), status=0):
        if not Path(name).exists():
            shutil.copytree(world / name, name)
        return flint(*command, "--run", name, *BOX, *flags, "--json", status=status).json

    return run


def test_a_tint_on_the_subject_is_proven_named_and_gated(audit):
    result = audit("tainted", "--require", "effect<=0.15", status=3)
    (found,) = [row for row in result["findings"] if row["kind"] != "object"]
    assert (found["kind"], found["cue"]) == ("trait", "colour")
    assert found["correlation"] == pytest.approx(0.7, abs=0.02)
    assert found["effect"] > 0.8 and found["forecast"]["interval"][1] < 0.3
    with Path(result["traits_csv"]).open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == "across"]
    assert (
        abs(roc_auc_score(["warm" in row["image"] for row in rows], [float(row["colour"]) for row in rows]) - 0.5)
        > 0.45
    )


def test_the_same_correlation_is_cleared_in_a_classifier_that_ignores_it(audit):
    result = audit("sound", "--require", "effect[trait]<=0.15")
    assert "colour" in [row.get("cue") for row in result["cleared"]]
    assert not [doubt for doubt in result["doubts"] if "trait" in doubt["kinds"]]


def test_with_no_counter_examples_it_asks_once(audit, world):
    tied = ("--data", world / "tied", "--require", "effect[trait]<=0.15")
    result = audit("sound", *tied, status=3)
    (question,) = [doubt for doubt in result["doubts"] if doubt["cause"] == "question"]
    assert "Is colour fair evidence" in question["step"] and "collect" in question["step"]
    Path("review.yaml").write_text(
        "decisions: [{class: down, kind: trait, cue: colour, decision: accepted, reason: Dye}]"
    )
    assert audit("sound", *tied, "--review", "review.yaml")["gates"][0]["met"]


def test_a_collapse_in_the_field_that_a_trait_explains_is_a_shortcut(audit, world):
    check = {"command": ("check", "--no-names")}
    assert audit("tainted", "--data", world / "tied", **check)["status"] == "inconclusive"
    result = audit("tainted", "--data", world / "tied", "--field", world / "field", **check)
    assert (result["status"], result["findings"][0]["cue"]) == ("shortcut", "colour")
    assert "field" in [doubt["cause"] for doubt in result["doubts"]]


def test_a_gate_does_not_depend_on_the_audit_before_it(audit):
    gate = ("--require", "effect[mark]<=0.05", "--require", "shift<=0.1")
    check = {"command": ("check", "--no-names"), "status": 3}
    fresh = audit("tainted", *gate, **check)["gates"]
    audit("tainted", "--trials", 12)
    assert audit("tainted", *gate, **check)["gates"] == fresh


def test_grey_images_have_no_colour_that_goes_with_their_tone():
    is_bright = torch.arange(200) % 2 == 0
    pixels = (torch.rand(200, 1, 8, 8) * 40 + 170 * is_bright.view(-1, 1, 1, 1)).round() / 255
    colour = Candidate("colour", "appearance", statistics(pixels)[:, :2])
    scores, _ = search.fitted(colour, is_bright, torch.ones(200, dtype=torch.bool), torch.arange(200))
    assert correlation(scores > 0, is_bright) < 0.1


def test_every_contrast_has_two_sides_with_shipped_vectors():
    contrasts = candidates.read_contrasts()
    assert {len(sides) for sides in contrasts} == {2}
    assert are_shipped([text for sides in contrasts for _, text in sides])


@pytest.mark.parametrize("side", ["a fence or cage", "no ruler", "indoors"])
def test_a_trait_in_words_is_a_noun_in_any_sentence(side):
    keys = {"name": side, "source": "words", "side": side, "correlation": 0.5, "others": "other images"}
    assert Trait(class_index=0, class_name="wolf", **keys).words(None) == f"the trait “{side}”"
