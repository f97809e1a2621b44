"""The fit finds the few things that a classifier uses, shares them among classes, and is true of the classifier."""

import copy

import pytest
import torch
from four_shapes import PAIRS, draw, trained_net
from PIL import Image

import flint_cli
from flint_cli.features.evaluate import trust
from flint_cli.features.evaluate.faithfulness import removal
from flint_cli.run.images import DataChoice, open_images

WORLDS = [(["disc", "plus", "triangle", "frame"], 48, 6), (["ring", "cross", "square", "stripes"], 36, 5)]
# Which of the six classes have each shape.
SHARING = {tuple(shape in pair for pair in PAIRS) for shape in range(4)}


@pytest.fixture(scope="module", params=WORLDS, ids=["large", "small"])
def fitted(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("four-shapes")
    images, labels = draw(*request.param, 420)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = root / "data" / ("train" if number < 360 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    net = trained_net(images[:360], labels[:360], 150)
    settings = {"data.mean": 0, "data.std": 1, "data.search": False}
    return flint_cli.fit(net, root / "data", settings=settings, out=root / "run", device="cpu")


def test_each_shape_is_an_attribute_that_its_three_classes_share(fitted):
    sharing = [tuple(column.tolist()) for column in (fitted.scan.relevance > 0.2).T if column.any()]
    assert len(sharing) <= 8
    assert set(sharing) == SHARING
    assert fitted.measures.fidelity >= 0.97


def test_taking_a_shape_out_lowers_the_score_by_its_contribution(fitted):
    assert fitted.measures.removal_agreement > 0.8 > 0.6 > fitted.measures.removal_control
    assert trust(fitted.measures).answer == "Yes"
    gates = flint_cli.evaluate(fitted, require=["removal_agreement>=0.7", "removal_agreement>=0.999"]).gates
    assert [gate.met for gate in gates] == [True, False]


@pytest.mark.parametrize("fault", ["misplaced", "everywhere", "overstated"])
def test_an_explanation_that_gives_the_same_answers_and_is_untrue_is_not_trusted(fitted, fault):
    def spoil(module, inputs, found):
        spoilt = {
            "misplaced": found.maps.flip(1, 2),
            "everywhere": found.values[:, None, None].expand_as(found.maps),
            "overstated": 6 * found.maps,
        }[fault]
        return type(found)(spoilt.mean((1, 2)), spoilt)

    model = copy.deepcopy(fitted.model)
    model.attributes.register_forward_hook(spoil)
    found = removal(model, open_images(fitted, DataChoice(), "test"), [0.1], 0.2)
    assert trust(fitted.measures.model_copy(update=found)).answer == "No"


def test_explanations_that_were_not_tried_on_the_classifier_are_not_trusted(fitted):
    untried = flint_cli.evaluate(fitted, deletion_images=0, require=["removal_agreement>=0"])
    assert trust(untried.measures).answer == "Not tested"
    assert not untried.gates[0].met


def test_attributes_are_the_means_of_their_maps_and_silent_on_an_empty_image(fitted):
    pixels = open_images(fitted, DataChoice(), "test").pixels(torch.arange(60))
    found = fitted.model.attributes_of(pixels)
    torch.testing.assert_close(found.values, found.maps.mean((1, 2)))
    empty = fitted.model.attributes_of(50 / 255 * torch.rand_like(pixels)).values
    assert (empty @ fitted.model.head).max() < 0.25 * (found.values @ fitted.model.head).amax(1).mean()
