"""The repair of surroundings, in a world where the subject and its ground are drawn apart."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import flint, sets
from PIL import Image
from torch import nn
from torchvision import datasets, transforms

import flint_cli
from flint_cli.cues.background_swap import backdrops, can_swap
from flint_cli.experiment.changes import TopAnswers, judge_answers
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.repair.mending import cut_at
from flint_cli.features.repair.tuning.calibration import centre_classes
from flint_cli.features.repair.tuning.images import TuningImages
from flint_cli.features.repair.tuning.projection import project_out
from flint_cli.features.repair.weighting import balancing_weights, weighted_sample
from flint_cli.features.repair.weights import copy_predictor
from flint_cli.run.images import DataChoice, open_images

NAMES = ("across", "down")
BOX = "0.25,0.25,0.75,0.75"
QUICKLY = ("--layer", "stage1", *sets("train.min_steps=40", "train.min_images=0", "train.epochs=1"))


def scene(subject, ground, random, glare=None):
    """Stripes across or down in the middle, on a dark or a light ground. Any `glare` turns them blue or red."""
    pixels = random.normal((50, 200)[ground], 8, (16, 16))
    stripes = 40 * (np.indices((8, 8))[subject] // 2 % 2 - 0.5)
    pixels[4:12, 4:12] = 125 + stripes + random.normal(0, 8, (8, 8))
    if glare is not None:
        pixels = pixels[..., None].repeat(3, 2)
        pixels[4:12, 4:12, (2, 0)[subject]] += glare
    return pixels.clip(0, 255).astype(np.uint8)


def write_scenes(folder, draw, count=100):
    for subject, name in enumerate(NAMES):
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(draw(subject)).save(Path(folder, name, f"{number}.png"))


def trained_on(root, recipe, glare):
    """Every training and test image is on its class's ground, and every one in the field on the other's."""
    random = np.random.RandomState(0)
    for split in ("train", "test"):
        write_scenes(root / "data" / split, lambda subject: scene(subject, subject, random, glare))
    write_scenes(root / "field", lambda subject: scene(subject, 1 - subject, random), 40)
    settings = sets("model.stages=[[8],[12],[16]]", "train.min_steps=60", "data.flip=false", "data.shift=0")
    flint("train", "--recipe", recipe, "--data", root / "data", *settings, "--out", root / "run", "--device", "cpu")
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory, recipe):
    return trained_on(tmp_path_factory.mktemp("context"), recipe, None)


@pytest.fixture(scope="module")
def run(root):
    return flint_cli.open_run(root / "run", device="cpu")


def repair(root, *flags, status=0):
    command = ("repair", "--run", root / "run", "--auto", "--subject", BOX, "--out", "new", "--json")
    return flint(*command, *QUICKLY, *flags, status=status).json


def test_a_swap_frees_the_classifier_of_a_ground_that_every_image_has(root):
    result = repair(root, "--field", root / "field")
    field = result["judged"][0]
    assert (result["outcome"], result["candidate"], field["on"]) == ("verified", "edited", "field")
    assert field["balanced_accuracy"]["before"]["value"] < 0.2
    assert field["balanced_accuracy"]["after"]["value"] > 0.9
    assert result["verdict"].index("in the field") < result["verdict"].index("effect of")


def test_without_labels_from_the_field_a_repair_is_unverified(root):
    result = repair(root)
    assert (result["outcome"], result["helped"], result["judged"][0]["on"]) == ("unverified", True, "swapped")
    assert "unverified" in result["verdict"]
    assert "unverified" in flint("check", "--run", "new", "--subject", BOX, "--no-names").out


def test_swaps_whose_subject_is_not_trusted_count_in_no_figure(root, monkeypatch):
    def distrusting(batch, **changes):
        if "counted" in changes:
            changes["counted"] = torch.arange(len(batch.edited)) % 4 > 0
        return replace(batch, **changes)

    monkeypatch.setattr("flint_cli.cues.background.replace", distrusting)
    result = repair(root)
    swapped = result["judged"][0]
    assert (result["outcome"], swapped["on"]) == ("unverified", "swapped")
    assert swapped["auc"]["after"]["value"] > swapped["auc"]["before"]["value"]
    for effect in result["effects"]:
        assert effect["control"]["after"]["images"] == effect["after"]["images"]


def test_images_that_chose_the_weights_neither_verify_them_nor_pass_a_gate(root):
    result = repair(root, "--validation", root / "field", "--field", root / "field")
    assert (result["outcome"], result["chosen_on"], result["candidate"]) == ("unverified", 80, "edited")
    assert "field" not in [judged["on"] for judged in result["judged"]]
    gate = ("--data", root / "field", "--no-findings", "--require", "accuracy_change>=0")
    assert "cannot pass a gate" in flint("compare", root / "run", "new", *gate, status=2).err


def test_a_field_that_disagrees_fails_the_repair(root):
    random = np.random.RandomState(1)
    write_scenes("field", lambda subject: scene(1 - subject, subject, random), 40)
    result = repair(root, "--field", "field", status=3)
    assert (result["outcome"], result["helped"]) == ("failed", False)
    assert result["verdict"].startswith("The repair did not help: in the field")


def test_a_shortcut_that_reaches_into_the_subject_is_never_called_cured(tmp_path, recipe):
    result = repair(trained_on(tmp_path, recipe, 60))
    assert result["outcome"] == "data_must_change"
    assert "colour" in result["remains"][0]
    assert result["collect"].startswith("about 30 ")
    checked = flint("check", "--run", "new", "--subject", BOX, "--no-names", "--json").json
    assert checked["status"] not in ("repaired", "clear")


def test_a_plain_loop_learns_the_subject_through_the_export(root):
    saved = flint(
        "repair", "--run", root / "run", "--auto", "--subject", BOX, "--export", "--out", "out", "--json"
    ).json
    example = runpy.run_path(saved["example"])
    grey = transforms.Compose([transforms.Grayscale(), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])
    data, field = (datasets.ImageFolder(root / folder, grey) for folder in ("data/train", "field"))

    def field_accuracy(training):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Conv2d(1, 8, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(128, 2))
        optimiser = torch.optim.Adam(net.parameters(), 0.02)
        for _ in range(8):
            for images, labels in torch.utils.data.DataLoader(training, 20, sampler=example["sampler_for"](data)):
                optimiser.zero_grad()
                nn.functional.cross_entropy(net(images), labels).backward()
                optimiser.step()
        return np.mean([net(image[None]).argmax() == label for image, label in field])

    assert field_accuracy(data) < 0.5
    assert field_accuracy(example["Edited"](data)) > 0.9


def training_images(run):
    images = open_images(run, DataChoice(), "train")
    pool = ImagePool.of(run, images)
    rows = torch.arange(len(pool))
    cut = cut_at("stage1", run, copy_predictor(run), images)
    return TuningImages(cut, pool, rows, torch.ones(len(rows)), torch.zeros(len(rows), 2), []), pool.pixels(rows)


@pytest.mark.parametrize("by_threshold", [False, True])
def test_a_favoured_class_is_centred_again(run, by_threshold):
    images, pixels = training_images(run)
    predictor = images.cut.predictor
    logits = predictor.logits(pixels)[images.labels == 1]
    if by_threshold:
        median = logits.double().softmax(1)[:, 1].median()
        predictor.scores = replace(predictor.scores, thresholds={1: float(median)})
    else:
        list(predictor.net.parameters())[-1][0] += logits.diff().median()
    assert (predictor.logits(pixels).argmax(1) == images.labels).float().mean() < 0.9
    centre_classes([images])
    assert (predictor.logits(pixels).argmax(1) == images.labels).float().mean() > 0.97


def test_a_model_is_entered_at_the_tap_only_if_nothing_goes_round_it(run):
    images, pixels = training_images(run)
    predictor = images.cut.predictor
    assert images.cut.can_enter
    assert torch.allclose(images.cut.logits(images.plain), predictor.logits(pixels), atol=0.1)
    predictor.net.register_forward_hook(lambda _, inputs, logits: logits + inputs[0].mean((2, 3)))
    cut = cut_at("stage1", run, predictor, open_images(run, DataChoice(), "train"))
    assert not cut.can_enter
    assert torch.allclose(cut.logits(cut.features(pixels)), predictor.logits(pixels), atol=0.1)


def test_a_backdrop_holds_none_of_its_subject():
    pixels = torch.rand(1, 1, 32, 32) / 2
    pixels[..., 3:20, 10:30] = 1
    filled = backdrops(pixels, pixels == 1)
    assert filled.max() <= 0.5
    assert torch.equal(filled[..., 24:, :], pixels[..., 24:, :])


def test_an_image_whose_subject_was_missed_is_not_edited():
    masks = torch.zeros(3, 1, 32, 32, dtype=torch.bool)
    masks[1, :, :5, :5] = masks[2] = True
    assert can_swap(masks).tolist() == [False, True, False]


def test_weights_untie_every_factor_from_the_class():
    labels = (torch.arange(3000) % 5 == 0).long()
    has = torch.rand(3000, 2) < torch.tensor([[0.3, 0.6], [0.8, 0.4]])[labels]
    weights = balancing_weights(has, labels)
    shares = [weights[labels == c] @ has[labels == c].double() / (labels == c).sum() for c in (0, 1)]
    assert shares[0] == pytest.approx(shares[1], abs=0.02)
    rows, own = weighted_sample(weights, 1000, 0)
    assert own @ has[rows].double() / own.sum() == pytest.approx(weights @ has.double() / weights.sum(), abs=0.04)


def test_projection_takes_a_factor_out_of_the_scores_and_leaves_the_class():
    labels = torch.arange(4000) % 2
    ruler = (torch.rand(4000) < 0.2 + 0.6 * labels).long()
    inputs = torch.stack([labels, ruler], 1) + 0.1 * torch.randn(4000, 2)
    layer = torch.nn.Linear(2, 1)
    layer.weight.data = torch.tensor([[1.0, 1.0]])
    mean = layer(inputs).mean().item()
    unknown = -1
    factors = torch.stack([ruler.masked_fill(torch.arange(4000) < 1000, unknown), labels], 1)
    project_out(layer, inputs, labels, factors)
    assert layer.weight[0].tolist() == pytest.approx([1, 0], abs=0.03)
    assert layer(inputs).mean().item() == pytest.approx(mean, abs=1e-4)


def test_a_factor_that_is_the_class_itself_is_not_projected_out():
    labels = torch.arange(100) % 2
    layer = torch.nn.Linear(5, 2)
    weight = layer.weight.clone()
    assert not project_out(layer, torch.randn(100, 5) + labels[:, None], labels, labels[:, None])
    assert torch.equal(layer.weight, weight)


def test_factors_that_the_scores_ignore_cost_a_narrow_layer_nothing():
    labels = torch.arange(4000) % 2
    inputs = torch.randn(4000, 16) + labels[:, None] - 0.5
    layer = torch.nn.Linear(16, 1, bias=False)
    layer.weight.data.fill_(1)
    project_out(layer, inputs, labels, torch.randint(2, (4000, 16)))
    assert ((layer(inputs)[:, 0] > 0) == labels).float().mean() > 0.96


def test_factors_alone_free_the_classifier_of_a_ground_that_most_images_have(recipe):
    random = np.random.RandomState(0)
    rows = ["image,light"]
    for split in ("train", "test"):
        write_scenes(f"data/{split}", lambda subject: scene(subject, subject, random))
        for subject, name in enumerate(NAMES):
            for number in range(100):
                ground = subject if number % 25 else 1 - subject
                Image.fromarray(scene(subject, ground, random)).save(f"data/{split}/{name}/{number}.png")
                rows.append(f"data/{split}/{name}/{number}.png,{ground}")
    Path("factors.csv").write_text("\n".join(rows))
    write_scenes("field", lambda subject: scene(subject, 1 - subject, random), 40)
    settings = sets("model.stages=[[8],[12],[16]]", "train.min_steps=60", "data.flip=false", "data.shift=0")
    flint("train", "--recipe", recipe, "--data", "data", *settings, "--out", "run", "--device", "cpu")
    given = ("--factors", "factors.csv", "--field", "field")
    result = flint("repair", "--run", "run", *given, "--out", "new", "--json", *QUICKLY).json
    assert result["judged"][0]["balanced_accuracy"]["before"]["value"] < 0.5
    assert result["judged"][0]["balanced_accuracy"]["after"]["value"] > 0.9


def test_a_moved_threshold_moves_no_auc():
    labels = torch.arange(400) % 2
    logits = torch.stack([torch.zeros(400), labels + torch.randn(400) - 3], 1)
    old, new = (TopAnswers.of_logits(logits + torch.tensor([0, shift])) for shift in (0, 2.5))
    judged = judge_answers("field", labels, old, new, None, 2)
    assert judged.balanced_accuracy.rose
    assert judged.decisive.change == pytest.approx(0)
    assert not judged.decisive.rose


def test_a_repair_that_0_2_0_stored_has_an_outcome(root):
    repair(root)
    record = json.loads(Path("new/repair.json").read_text())
    for key in ("outcome", "candidate", "judged", "factors", "remains", "collect"):
        del record[key]
    Path("new/repair.json").write_text(json.dumps(record))
    assert flint_cli.report(flint_cli.open_run("new")).repair.outcome == "unverified"
