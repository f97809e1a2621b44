"""The repair of surroundings, given their true place, so that the audit plays no part."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import flint, sets
from PIL import Image

import flint_cli
from flint_cli.config.repair import Tuning
from flint_cli.features.repair.mending import cut_at, mend, settled, swappers
from flint_cli.features.repair.tuning.located import Context, Located
from flint_cli.features.repair.tuning.offsets import centre_classes
from flint_cli.features.repair.tuning.swaps import fill_places, swap_pixels, widened
from flint_cli.features.repair.tuning.tuner import Tuner
from flint_cli.features.repair.weights import copy_predictor
from flint_cli.run.images import DataChoice, open_images


def scene(subject, ground, random):
    """Stripes across or down in the middle, on a dark or a light ground."""
    pixels = random.normal((50, 200)[ground], 8, (16, 16))
    pixels[4:12, 4:12] = 125 + 40 * (np.indices((8, 8))[subject] // 2 % 2 - 0.5) + random.normal(0, 8, (8, 8))
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def run(tmp_path_factory, recipe):
    """Every training image is on its class's ground, and every test image on the other's."""
    root = tmp_path_factory.mktemp("context")
    random = np.random.RandomState(0)
    for split in ("train", "test"):
        for subject, name in enumerate(("across", "down")):
            (root / "data" / split / name).mkdir(parents=True)
            ground = subject if split == "train" else 1 - subject
            for number in range(100):
                Image.fromarray(scene(subject, ground, random)).save(root / "data" / split / name / f"{number}.png")
    settings = sets("model.stages=[[8],[12],[16]]", "train.min_steps=60", "data.flip=false", "data.shift=0")
    flint("train", "--recipe", recipe, "--data", root / "data", *settings, "--out", root / "run", "--device", "cpu")
    return flint_cli.open_run(root / "run", device="cpu")


def prepared(run, swapped):
    """The swappers of a fresh copy of the classifier, and the settings."""
    images = open_images(run, DataChoice(), "train")
    around = torch.ones(len(images), 4, 4, dtype=torch.bool)
    around[:, 1:3, 1:3] = False
    context = Context(around, around & swapped, images.labels)
    located = Located(images, context, [], [], images.labels, run.classes, torch.tensor([0.5, 0.5]))
    settings = settled(Tuning(layer="stage1"), run)
    return *swappers(cut_at(settings.layer, run, copy_predictor(run), images), located, None, settings), settings


def accuracy(run, predictor, split):
    images = open_images(run, DataChoice(), split)
    return (predictor.logits(images.pixels(torch.arange(len(images)))).argmax(1) == images.labels).float().mean()


@pytest.mark.parametrize("swapped", [True, False])
def test_only_a_swap_frees_the_classifier_of_a_ground_that_every_image_has(run, swapped):
    swapper, held_out, settings = prepared(run, swapped)
    mend(swapper, held_out, settings)
    assert (accuracy(run, swapper.cut.predictor, "test") > 0.5) == swapped


def test_large_norm_gains_do_not_raise_the_rate(run):
    swapper, held_out, settings = prepared(run, True)
    before = Tuner(swapper, held_out, settings).peak
    for parameter in swapper.cut.predictor.parameters():
        if parameter.ndim == 1:
            parameter.mul_(50)
    assert Tuner(swapper, held_out, settings).peak == before


def test_a_favoured_class_is_centred_again(run):
    _, held_out, _ = prepared(run, False)
    predictor = held_out.cut.predictor
    logits = predictor.logits(held_out.located.images.pixels(torch.arange(len(held_out.labels))))
    margins = logits[:, 1] - logits[:, 0]
    *_, bias = predictor.net.parameters()
    bias[0] += margins[held_out.labels == 1].median()
    assert accuracy(run, predictor, "train") < 0.9
    centre_classes(held_out)
    assert accuracy(run, predictor, "train") > 0.97


def test_classes_are_centred_at_the_users_threshold(run):
    _, held_out, _ = prepared(run, False)
    predictor = held_out.cut.predictor
    logits = predictor.logits(held_out.located.images.pixels(torch.arange(len(held_out.labels))))
    median = logits.double().softmax(1)[held_out.labels == 1, 1].median()
    predictor.scores = replace(predictor.scores, thresholds={1: float(median)})
    assert accuracy(run, predictor, "train") < 0.9
    centre_classes(held_out)
    assert accuracy(run, predictor, "train") > 0.97


def test_a_donor_gives_its_surroundings_and_never_its_subject():
    own = torch.tensor([[[1.0, 2], [3, 4]]])
    donor = torch.tensor([[[5.0, 9], [9, 9]]])
    masks = own < 4
    places = fill_places(donor == 5, torch.Generator().manual_seed(0))
    expected = torch.tensor([[[5.0, 5], [5, 4]]])

    def doubled(cells):
        return cells[:, None].repeat_interleave(2, 2).repeat_interleave(2, 3)

    assert torch.equal(swap_pixels(doubled(own), masks, doubled(donor), places), doubled(expected))


@pytest.mark.parametrize(("side", "left"), [(7, 9), (14, 1)])
def test_a_subject_loses_its_rim_only_on_a_fine_grid(side, left):
    around = torch.ones(1, side, side, dtype=torch.bool)
    around[:, 2:5, 2:5] = False
    assert (~widened(around)).sum() == left
