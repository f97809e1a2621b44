"""Where the subject is taken to be, and when that is trusted."""

from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import flint, sets
from PIL import Image
from sklearn.datasets import load_sample_image

from flint_cli.embeddings.dino import load_dino, read_patches
from flint_cli.regions import salient
from flint_cli.regions.masks import are_aligned
from flint_cli.regions.subject import find_subject, plain_background
from flint_cli.support import hub


def test_on_a_plain_ground_the_subject_is_the_main_thing():
    pixels = 0.5 + 0.03 * torch.randn(20, 3, 48, 48).clamp(-2, 2)
    pixels[:, :, 20:40, 10:30] = 1
    pixels[:, :, 26:32, 16:22] = 0.5
    pixels[:, :, 2:5, 40:46] = 0
    masks = plain_background(pixels).subject(pixels)[:, 0]
    assert masks[:, 20:40, 10:30].all()
    assert masks.sum((1, 2)).tolist() == [22 * 22] * 20
    photo = plain_background(pixels).subject(torch.rand(1, 3, 40, 40).round())[0, 0]
    assert photo[6:34, 6:34].all() and photo.sum() == 28 * 28


@pytest.mark.parametrize("bars", [[0, 0, 0, 0], [0, 0, 8, 8], [4, 4, 4, 4]])
def test_a_photo_has_no_plain_ground_even_between_bars(bars):
    photos = F.interpolate(0.2 + 0.8 * torch.rand(20, 3, 6, 6), (32, 48), mode="bilinear")
    assert plain_background(F.pad(photos, bars)) is None


def test_scans_are_aligned_and_landscapes_are_not():
    noise = F.interpolate(0.3 * torch.rand(30, 1, 8, 8), (64, 64), mode="bilinear")
    scans = noise.clone()
    scans[:, :, 10:54, 24:40] += 0.5
    landscapes = noise.clone()
    landscapes[:, :, :30] += 0.7
    assert are_aligned(scans)
    assert not are_aligned(landscapes)


def test_a_square_that_is_the_whole_subject_is_no_mark(recipe, tmp_path):
    random = np.random.RandomState(0)
    for number in range(300):
        pixels = np.full((32, 32, 3), 140, np.uint8)
        x, y = random.randint(4, 29, 2)
        name, half, colour = (("square", 4, (220, 40, 40)), ("bar", 2, (40, 220, 40)))[number % 2]
        # Without a grain of their own, test images would be copies of training images.
        pixels[y - half : y + half, x - 4 : x + 4] = random.uniform(0.3, 1, (2 * half, 8, 1)) * colour
        (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name / f"{number}.png")
    flint("train", "--recipe", recipe, "--data", "data", *sets("ampi.steps=1"), "--out", "run")
    (question,) = flint("check", "--run", "run", "--no-names", "--json").json["doubts"]
    assert "Is colour fair evidence" in question["step"]
    flint("review", "--run", "run", "--accept", 1, "--reason", "Squares are red")
    result = flint("check", "--run", "run", "--no-names", "--require", "effect<=0.05", "--json").json
    assert (result["status"], result["subject"]["source"]) == ("clear", "ground")
    assert {finding["kind"] for finding in result["findings"]} == {"object"}


def test_dino_finds_a_flower_and_sees_no_subject_in_a_texture(without_helpers, monkeypatch):
    monkeypatch.setenv("FLINT_DOWNLOAD", "1")
    if not without_helpers(hub.DINO, "test", download=True):
        pytest.skip("DINOv2 cannot be downloaded")
    photo = torch.tensor(load_sample_image("flower.jpg")).permute(2, 0, 1) / 255
    corners = [(0, left) for left in range(0, 210, 30)]
    pixels = torch.stack([photo[:, top : top + 420, left : left + 420] for top, left in corners])
    model = load_dino(torch.device("cpu"))
    features, attention = read_patches(model, pixels)
    scores = salient.scores_of(features, salient.probe_from_attention(features, attention))
    masks = salient.masks_of(scores, (420, 420))[:, 0]
    # The petals are the only orange thing.
    petals = pixels[:, 0] > pixels[:, 2] + 0.3
    assert masks[petals].float().mean() > 0.95
    assert masks[~petals].float().mean() < 0.3
    texture = F.interpolate(torch.rand(4, 3, 40, 40), (224, 224), mode="bilinear")
    assert salient.has_clear_subject(attention).any()
    assert not salient.has_clear_subject(read_patches(model, texture)[1]).any()


@pytest.mark.parametrize(("radius", "source"), [(20, "ground"), (44, "band")])
def test_a_scan_between_dark_margins_is_not_all_subject(radius, source):
    y, x = torch.meshgrid(*[torch.arange(96.0) - 48] * 2, indexing="ij")
    pixels = (0.3 + 0.7 * torch.rand(20, 1, 96, 96)) * (y.hypot(x) < radius)
    images = MagicMock(audited_first=torch.arange(20), pixels=pixels.__getitem__, __len__=lambda _: 20)
    run = MagicMock(**{"manifest.has_small_images": False, "preprocessing.size": (96, 96)})
    assert find_subject(run, images, None, download=False).source.source == source


@pytest.mark.parametrize("is_private", [False, True])
def test_the_model_sees_each_image_once_unless_the_run_is_private(monkeypatch, is_private):
    seen = []

    def read(model, pixels):
        """The bright middle draws the attention."""
        seen.append(len(pixels))
        return pixels.permute(0, 2, 3, 1), pixels.mean(1) ** 4

    monkeypatch.setattr(salient, "load_dino", lambda device: None)
    monkeypatch.setattr(salient, "read_patches", read)
    pixels = 0.3 * torch.rand(30, 3, 16, 16)
    pixels[1:, :, 4:12, 4:12] += 0.7
    images = MagicMock(pixels=pixels.__getitem__, __len__=lambda _: 30)
    run = MagicMock(device=torch.device("cpu"), **{"preprocessing.size": (16, 16), "recipe.thumbnails": not is_private})
    masks = []
    for _ in range(2):
        subject = salient.salient_subject(run, images, pixels[:20])
        masks.append(subject.masks(torch.arange(30)))
        assert subject.is_trusted(torch.arange(30)).tolist() == [False] + [True] * 29
    assert masks[0].equal(masks[1]) and masks[0][1:, 0, 4:12, 4:12].all() and masks[0][1:].float().mean() < 0.3
    assert seen == [20, 10] * (2 if is_private else 1)
    assert Path("cache").exists() != is_private
