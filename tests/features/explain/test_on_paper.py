"""Deletion, drop and flip on a classifier small enough to solve by hand.

An image is 20 x 20 and black, with a white 4 x 4 square in its top left corner or without. The classifier's logit for
`marked` is 4 times that square's mean, less 2. So it gives `marked` σ(2) with the square, and σ(−2) without.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from flint_cli.classifiers.tasks import SINGLE_LABEL
from flint_cli.config.data import Data
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.features.audit.pairs import PairTester, RarePair
from flint_cli.features.evaluate.faithfulness import deletion
from flint_cli.interpreter.model import Reading
from flint_cli.interpreter.network import Attributes
from flint_cli.run.predictions import joined, read_images
from flint_cli.run.scan import scan
from flint_cli.run.scored import Presence, ScoredImages

SURE = 1 / (1 + math.exp(-2))
CLASSES = ["plain", "marked"]


class Predictor:
    """Its only tap is the image."""

    task = SINGLE_LABEL

    def logits(self, pixels):
        score = 4 * pixels[:, 0, :4, :4].mean((1, 2)) - 2
        return torch.stack([torch.zeros_like(score), score], 1)

    def __call__(self, pixels):
        return self.logits(pixels), [pixels]


class Network:
    """Attribute 0 fires on the square. Attribute 1 fires on the same images, but in the opposite corner."""

    grid = (5, 5)

    def energy(self, taps):
        return taps[0].permute(0, 2, 3, 1)

    def __call__(self, taps):
        maps = torch.zeros(len(taps[0]), 5, 5, 2)
        maps[:, 0, 0, 0] = maps[:, 4, 4, 1] = taps[0][:, 0, :4, :4].mean((1, 2))
        return Attributes(maps.mean((1, 2)), maps)


class Model:
    predictor = Predictor()
    attributes = Network()

    def __init__(self, head):
        self.head = torch.tensor(head)

    def attributes_of(self, pixels):
        return self.attributes([pixels])

    def __call__(self, pixels):
        logits = self.predictor.logits(pixels)
        return Reading(logits, logits, self.attributes_of(pixels))


def images(labels):
    pixels = np.zeros((len(labels), 20, 20, 1), np.uint8)
    pixels[np.array(labels) == 1, :4, :4] = 255
    steps = Preprocessing(size=(20, 20), channels=1, mean=[0], std=[1], resize="squash")
    return ImageSet(Samples.of_pixels(pixels, np.array(labels), CLASSES, "paper"), steps, Data(), torch.device("cpu"))


def make_tester(labels):
    model = Model([[0.0, 1], [0, 1]])
    data = images(labels)
    found = scan(read_images(model, data, ""), model.head, 3)
    manifest = SimpleNamespace(data=SimpleNamespace(appearance=SimpleNamespace(fill=[0.0])))
    run = SimpleNamespace(model=model, scan=found, classes=CLASSES, manifest=manifest, task=SINGLE_LABEL)
    predictions = joined(read_images(model, data, ""))
    return PairTester(run, [ScoredImages("test", data, predictions)], Presence(predictions))


def test_hiding_the_square_and_pasting_it():
    pair = make_tester([0, 1] * 12).test(1, 0, trials=12)
    assert pair.drop == pytest.approx(SURE - (1 - SURE))
    assert (pair.flip, pair.flip_control, pair.share, pair.trials) == (1, 0, 1, 12)
    # The map is over a quarter of its peak in the corner's 5 x 5 pixels but for 3, and the margin adds 3 to each side.
    assert pair.area == pytest.approx((8 * 8 - 3) / 400)
    assert pair.drop_random < pair.drop / 2


def test_an_attribute_that_fires_in_the_wrong_place_does_nothing():
    pair = make_tester([0, 1] * 12).test(1, 1, trials=12)
    assert (pair.drop, pair.flip, pair.strength) == (pytest.approx(0, abs=1e-6), 0, 0)


@pytest.mark.parametrize(("failed", "counted"), [(2, 10), (12, 0)])
def test_trials_on_which_the_classifier_fails_count_in_no_figure_of_a_pair(monkeypatch, failed, counted):
    tester = make_tester([0, 1] * 12)
    logits = Predictor().logits

    def failing(self, pixels):
        return logits(pixels).where(torch.arange(len(pixels))[:, None] >= failed, torch.nan)

    monkeypatch.setattr(Predictor, "logits", failing)
    pair = tester.test(1, 0, trials=12)
    if counted:
        assert (pair.trials, pair.flip, pair.drop) == (10, 1, pytest.approx(SURE - (1 - SURE)))
    else:
        assert pair == RarePair(class_name="marked", attribute=0, images=0)


def test_too_few_images_give_no_figure():
    rare = make_tester([0] * 20 + [1] * 4).test_class(1, [16, 16], 16)
    assert all(isinstance(pair, RarePair) for pair in rare)
    assert [(pair.class_name, pair.attribute, pair.images) for pair in rare] == [("marked", 0, 4), ("marked", 1, 4)]


def test_deletion():
    found = SimpleNamespace(**deletion(Model([[0.0, 1], [0, 0]]), images([1] * 8), [0.0]))
    assert found.deletion == found.deletion_energy == pytest.approx(1 - SURE)
    # The middle 30% is a disc of radius 6.2, which leaves the corner alone.
    assert (found.deletion_none, found.deletion_centre) == (pytest.approx(SURE), pytest.approx(SURE))
    assert 1 - SURE < found.deletion_random <= SURE
