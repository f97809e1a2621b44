"""The repair of a colour by its groups, and of models that are a head on a backbone or have two heads."""

import csv
import runpy
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from colours import fit, on_run, save, write_photos
from conftest import flint, sets
from PIL import Image
from safetensors.torch import load_file, save_file

import flint_cli
from flint_cli.cues.augmentation import Recolouring
from flint_cli.experiment import ImageFilter
from flint_cli.features.repair.weighting import class_offsets

NAMES = ("across", "down")
QUICKLY = sets("train.min_steps=20", "train.min_images=0", "train.epochs=1")
# Its features are edges across, edges down, red and blue, and its head goes mostly by the colours.
BACKBONE = """
import torch
from torch import nn

def build():
    find = nn.Conv2d(3, 4, 2, 2, bias=False)
    edge = torch.tensor([[1.0, 1], [-1, -1]]).expand(3, 2, 2) / 6
    red = torch.tensor([1.0, 0, -1]).view(3, 1, 1).expand(3, 2, 2) / 4
    find.weight.data = torch.stack([edge, edge.mT, red, -red])
    return nn.Sequential(find, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
"""
HEAD = {"weight": torch.tensor([[10.0, 0, 30, 0], [0, 10, 0, 30]]), "bias": torch.zeros(2)}


def striped(label, is_blue, number):
    random = np.random.RandomState(number)
    stripes = 40 * (0.5 - np.indices((16, 16))[label] % 2)
    tint = random.uniform(8, 16) * np.array([-1, 0, 1] if is_blue else [1, 0, -1])
    return (random.uniform(90, 160) + stripes[..., None] + tint + random.normal(0, 5, (16, 16, 3))).astype(np.uint8)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Nine in ten images with stripes down are blue, and in the field none are. A person has rejected the colour."""
    root = tmp_path_factory.mktemp("traits")
    for number in range(460):
        label = number % 2
        folder = "data/train" if number < 200 else "data/test" if number < 400 else "field"
        is_usual = folder != "field" and number // 2 % 10 > 0
        save(root / folder / NAMES[label] / f"{number}.png", striped(label, label == is_usual, number))
    (root / "backbone.py").write_text(BACKBONE)
    save_file(HEAD, root / "head.safetensors")
    settings = sets("data.search=false", "data.mean=[0,0,0]", "data.std=[1,1,1]", "interpreter.attributes=4")
    flags = ("--head", root / "head.safetensors", "--layers", "backbone.1", *settings)
    fit(*flags, model=f"{root / 'backbone.py'}:build", data=root / "data", out=root / "run")
    lines = ["decisions:", "- {class: down, kind: trait, cue: colour, decision: rejected, reason: It is the lamp}"]
    lines += [
        f"- {{class: {name}, kind: mark, look: tint, decision: accepted, reason: Not by an edit}}" for name in NAMES
    ]
    (root / "review.yaml").write_text("\n".join(lines))
    return root


def repair(root, *flags, status=0):
    return on_run("repair", "--auto", "--review", root / "review.yaml", *flags, run=root / "run", status=status).json


def test_a_trait_is_taken_out_of_the_head_alone(root):
    result = repair(root, "--field", root / "field", "--out", "new", *QUICKLY)
    assert [(one["name"], one["kind"]) for one in result["removed"]] == [("colour", "trait")]
    field = result["judged"][0]["balanced_accuracy"]
    assert (result["outcome"], field["before"]["value"] < 0.2, field["after"]["value"] > 0.9) == (
        "verified",
        True,
        True,
    )
    assert result["effects"][0]["ruling"] == "cleared"
    assert len(result["slices"]) == 4
    old, new = (flint_cli.open_run(path, trust_code=True).model.predictor.net for path in (root / "run", "new"))
    assert torch.equal(old.backbone[0].weight, new.backbone[0].weight)
    assert torch.equal(load_file(result["head"])["weight"], new.head.weight)
    on_run("evaluate", "--require", "accuracy>=0.9", run="new")


def test_a_repair_that_falls_short_asks_for_labels_and_learns_from_them(root):
    """In this field the class `down` has only faint stripes across, which nothing but its own images can teach."""
    for number in range(120):
        pixels = striped(0, False, number)
        save(f"field/{number}.png", pixels // 3 + pixels.mean((0, 1)).astype(np.uint8) // 2 if number % 2 else pixels)
    first = repair(root, "--field", "field", "--out", "first", *QUICKLY)
    numbers = [int(Path(image).stem) for image in first["to_label"]]
    assert (first["outcome"], [number % 2 for number in numbers]) == ("data_must_change", [1] * 30)
    sheet = ("--tune-on", "first/to-label.csv")
    assert "Fill in or remove" in on_run("repair", "--auto", *sheet, run=root / "run", status=2).err
    rows = [f"{image},down" for image in first["to_label"]]
    Path("first/to-label.csv").write_text("\n".join(["image,label", *rows]))
    repair(root, *sheet, "--out", "second", *QUICKLY)
    others = [np.array(Image.open(f"field/{number}.png")) for number in range(1, 120, 2) if number not in numbers]
    pixels = torch.tensor(np.stack(others)).permute(0, 3, 1, 2) / 255
    runs = [flint_cli.open_run(path, trust_code=True) for path in ("first", "second")]
    before, after = (run.model.predictor.logits(pixels).argmax(1).float().mean() for run in runs)
    assert before < 0.2 < 0.8 < after


def test_with_no_proven_cue_a_failing_field_gets_labels_asked_for_and_learnt(root):
    """Here every image has its class's colour, so nothing can prove that cue. In the field all are red."""
    for number in range(400):
        label = number % 2
        folder = "data/train" if number < 200 else "data/test" if number < 280 else "field"
        place = f"field/{number}.png" if folder == "field" else f"{folder}/{NAMES[label]}/{number}.png"
        save(place, striped(label, label and folder != "field", number))
    settings = sets("data.search=false", "data.mean=[0,0,0]", "data.std=[1,1,1]", "interpreter.attributes=4")
    flags = ("--head", root / "head.safetensors", "--layers", "backbone.1", *settings)
    fit(*flags, model=f"{root / 'backbone.py'}:build", data="data")
    lines = [
        f"- {{class: {name}, kind: mark, look: tint, decision: accepted, reason: Not by an edit}}" for name in NAMES
    ]
    Path("review.yaml").write_text("\n".join(["decisions:", *lines]))
    auto = ("repair", "--auto", "--review", "review.yaml", "--subject", "0,0,1,1")

    unsure = on_run(*auto, "--out", "nothing").json
    assert (unsure["outcome"], "cannot be ruled out" in unsure["verdict"]) == (None, True)
    assert not Path("nothing").exists()

    for number in range(60):
        save(f"usual/{number}.png", striped(number % 2, number % 2, 1000 + number))
    usual = on_run(*auto, "--field", "usual", "--out", "asked").json
    assert (usual["outcome"], len(usual["to_label"])) == (None, 30)

    first = on_run(*auto, "--field", "field", "--out", "first").json
    assert (first["outcome"], first["weights"], len(first["to_label"])) == ("data_must_change", None, 30)
    assert all(image in Path("first/to-label.csv").read_text() for image in first["to_label"])
    rows = [f"field/{number}.png,{NAMES[number % 2]}" for number in range(280, 310)]
    Path("labelled.csv").write_text("\n".join(["image,label", *rows]))

    second = on_run(*auto, "--tune-on", "labelled.csv", "--out", "second", *QUICKLY, status=3).json
    assert (second["outcome"], second["helped"]) == ("unverified", False)
    others = [np.array(Image.open(f"field/{number}.png")) for number in range(311, 400, 2)]
    pixels = torch.tensor(np.stack(others)).permute(0, 3, 1, 2) / 255
    runs = [flint_cli.open_run(path, trust_code=True) for path in ("run", "second")]
    before, after = (run.model.predictor.logits(pixels).argmax(1).float().mean() for run in runs)
    assert before < 0.2 < 0.8 < after


def test_the_export_evens_out_a_trait_and_recolours(root):
    saved = repair(root, "--export", "--out", "out")
    with Path(saved["csv"]).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    totals = [
        sum(float(row["weight"]) for row in rows if row["group"] == group) for group in {r["group"] for r in rows}
    ]
    assert totals == pytest.approx([50] * 4, abs=8)
    example = runpy.run_path(saved["example"])
    image, donor = torch.rand(3, 16, 16) / 2, torch.rand(3, 16, 16) / 2 + 0.5
    means = [float(example["transform"](image, 0, donor, 1).mean()) for _ in range(200)]
    assert np.mean(np.isclose(means, float(donor.mean()), atol=1e-4)) == pytest.approx(0.5, abs=0.15)
    tint = ImageFilter(name="tint", matrix=(0.8 * torch.eye(3)).tolist(), offset=[0.2, 0, 0])
    for change in (tint, ImageFilter(name="blur", blur=0.1), ImageFilter(name="compression", quality=20)):
        assert torch.allclose(example["filtered"](image, change.to_dict()), change.apply(image[None])[0], atol=0.08)


def test_weights_that_were_replaced_are_neither_repaired_nor_gated_on(root):
    save_file(HEAD | {"bias": torch.ones(2)}, root / "head.safetensors")
    compare = ("compare", root / "run", root / "run", "--trust-code", "--no-findings", "--require", "broken==0")
    try:
        assert "--stored-weights" in flint(*compare, status=2).err
        assert "--stored-weights" in on_run("repair", "--auto", run=root / "run", status=2).err
        assert "--stored-weights" in on_run("repair", "--auto", "--export", run=root / "run", status=2).err
        flint(*compare, "--stored-weights")
    finally:
        save_file(HEAD, root / "head.safetensors")


def test_offsets_are_the_log_odds_that_a_trait_gives():
    labels = torch.arange(4000) % 2
    has = (torch.arange(4000) // 2 % 5 > 0) == labels
    offsets = class_offsets(has[:, None], labels)
    assert offsets[has][0].tolist() == pytest.approx([np.log(1 / 4), 0], abs=0.02)
    assert offsets[~has][0].tolist() == pytest.approx([0, np.log(1 / 4)], abs=0.02)


def test_recolouring_moves_the_colours_and_leaves_the_pattern():
    pixels = torch.rand(64, 3, 8, 8) / 4 + torch.rand(64, 3, 1, 1) / 2 + 0.1
    changed = Recolouring().apply(pixels, torch.arange(64), torch.Generator().manual_seed(0))
    assert 16 < ((changed - pixels).abs().amax((1, 2, 3)) > 0.01).sum() < 48
    assert torch.equal(changed.flatten(2).argmax(2), pixels.flatten(2).argmax(2))


def test_a_distilled_model_with_two_heads_is_repaired_and_timm_loads_it():
    write_photos()
    name = "deit_tiny_distilled_patch16_224"
    torch.save(timm.create_model(name, num_classes=3, img_size=32).state_dict(), "tuned.pt")
    fit(
        "--weights", "tuned.pt", *sets("model.scores=logits", "data.search=false", "data.size=32"), model=f"timm:{name}"
    )
    result = flint_cli.repair(flint_cli.open_run("run"), attributes=0, steps=2, out="new")
    pixels = torch.rand(2, 3, 32, 32)
    loaded = timm.create_model("local-dir:new/pretrained", pretrained=True).eval()
    assert torch.allclose(loaded(pixels), result.run.model.predictor.net(pixels), atol=1e-5)
