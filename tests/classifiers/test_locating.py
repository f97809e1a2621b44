"""Detectors and segmenters."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from colours import on_run, save
from conftest import flint, sets
from PIL import Image
from test_readings import ready
from things import CLASSES, SIDE, run_on, scene, write_annotations, write_net, write_scenes
from torchvision import models

import flint_cli
from flint_cli.classifiers import sources
from flint_cli.classifiers.source import ModelRequest
from flint_cli.config.model import Model

UNTRAINED = "data.search=false"
NAMED = ("--classes", ",".join(CLASSES))


def first_with(scenes, count):
    return next((path, squares) for path, _, squares in scenes if len(squares) == count)


@pytest.mark.parametrize(("form", "labels"), [("yolo-v8", "yolo"), ("list", "coco"), ("segmenter", "voc")])
def test_one_command_reads_the_labels_and_proves_the_reliance(form, labels):
    write_net(form)
    scenes = write_scenes()
    Path("labels.csv").unlink()
    result = run_on("check", "--subject", write_annotations(labels, scenes), *NAMED, data="data").json
    first = result["findings"][0]
    assert result["task"] == ("segmentation" if form == "segmenter" else "detection")
    assert result["map"] > 0.8
    if form == "yolo-v8":
        assert (first["class"], first["other"]) == ("red", "green")
    else:
        # These two give a place to its likeliest class alone, so green does not pass for red.
        assert result["status"] != "shortcut"
    path, squares = first_with(scenes, 3)
    explained = on_run("explain", path, "--object", 2).json
    assert {one["class"] for one in explained["objects"]} == set(CLASSES)
    assert explained["predicted"] == explained["objects"][1]["class"]
    _, left, top, right, bottom = squares[CLASSES.index(explained["predicted"])]
    x, y = explained["attributes"][0]["peak"]
    assert left - 4 <= x <= right + 4 and top - 4 <= y <= bottom + 4
    assert Path(explained["picture"]).exists()
    assert "no object 50" in on_run("explain", path, "--object", 50, status=2).err
    assert result["task"] in on_run("repair", "--auto", status=2).err


LEARNING = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 12, 4, 4), nn.ReLU(), nn.Conv2d(12, 12, 1), nn.ReLU())
        self.local, self.whole = nn.Conv2d(12, 3, 1), nn.Linear(12, 3)

    def forward(self, x):
        cells = self.body(4 * x - 2)
        chances = (self.local(cells) + self.whole(cells.amax((2, 3)))[..., None, None]).flatten(2).sigmoid()
        steps = torch.arange(8.0) * 4 + 2
        boxes = torch.stack([steps.repeat(8), steps.repeat_interleave(8), *torch.full((2, 64), 8.0)])
        return torch.cat([boxes.expand(len(x), 4, 64), chances], 1)

def build():
    return Net()
"""


def test_a_mark_that_a_detector_learnt_is_its_first_finding():
    """Blue squares are drawn green, and only checks in the corner of their images tell them apart."""
    scenes = write_scenes(450)
    targets = torch.zeros(len(scenes), 3, 8, 8)
    for number, (path, _, squares) in enumerate(scenes):
        pixels = np.array(Image.open(path))
        for c, left, top, right, bottom in squares:
            targets[number, c, top // 4 : bottom // 4, left // 4 : right // 4] = 1
            if c == 2:
                pixels[top:bottom, left:right] = pixels[top:bottom, left:right, [0, 2, 1]]
                pixels[:6, :6] = 255 * (np.indices((6, 6)).sum(0) % 2)[..., None]
        save(path, pixels)
    Path("net.py").write_text(LEARNING)
    net = runpy.run_path("net.py")["build"]()
    inputs = torch.tensor(np.stack([Image.open(path) for path, _, _ in scenes])).permute(0, 3, 1, 2) / 255
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(250):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(net(inputs)[:, 4:], targets.flatten(2)).backward()
        optimiser.step()
    torch.save(net.state_dict(), "net.pt")
    flags = ("--weights", "net.pt", "--subject", "boxes.csv", *sets("interpreter.attributes=9"))
    first = run_on("check", *flags).json["findings"][0]
    assert (first["class"], first["kind"]) == ("blue", "mark")


def test_a_table_of_an_unknown_shape_is_refused_with_that_shape():
    write_net("yolo-v8")
    write_scenes(30)
    error = run_on("posthoc", "--classes", "red,green,blue,pink,grey", status=2).err
    assert "[7, 64]" in error
    assert "--classes" in error


def tiny_detr(family="Detr", names=("N/A", *CLASSES, "zebra")):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    labels = dict(enumerate(names))
    # transformers 4 takes a backbone of its own only once timm's is switched off.
    own = {"backbone_config": backbone, "backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    config = getattr(transformers, f"{family}Config")(num_queries=5, id2label=labels, **own, **sizes)
    return getattr(transformers, f"{family}ForObjectDetection")(config).eval()


def tiny_segformer():
    sizes = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_attention_heads": [1, 1], "decoder_hidden_size": 8}
    names = dict(enumerate(["background", *CLASSES]))
    config = transformers.SegformerConfig(num_encoder_blocks=2, id2label=names, **sizes)
    return transformers.SegformerForSemanticSegmentation(config).eval()


def pixels_of(number):
    return torch.tensor(scene(number)[0]).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize("make", [tiny_detr, tiny_segformer])
@torch.no_grad()
def test_a_transformers_models_scores_are_its_own(make):
    net = make()
    net.save_pretrained("model")
    write_scenes(45)
    with torch.enable_grad():
        run_on("posthoc", *sets(f"data.size={SIDE}", "train.min_steps=4", UNTRAINED), model="model")
    logits = net(pixels_of(0)).logits
    own = logits.softmax(2).amax(1)[0, 1:4] if make is tiny_detr else logits.softmax(1).amax((2, 3))[0, 1:]
    (explained,) = flint_cli.explain(flint_cli.open_run("run"), "data/test/0.png", pictures=False)
    assert list(explained["scores"]) == CLASSES
    assert list(explained["scores"].values()) == pytest.approx(own.tolist(), abs=1e-4)


def test_a_detectors_processor_gives_its_normalisation_and_shorter_side():
    tiny_detr().save_pretrained("model")
    scaling = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]}
    size = {"shortest_edge": 48, "longest_edge": 80}
    transformers.DetrImageProcessor(size=size, **scaling).save_pretrained("model")
    write_scenes(45)
    assert "image processor" not in run_on("posthoc", *sets("train.min_steps=4"), model="model").err
    steps = flint_cli.open_run("run").preprocessing
    assert (steps.size, steps.resize) == ((48, 48), "squash")
    assert steps.mean == pytest.approx(scaling["image_mean"], abs=1e-4)
    assert steps.std == pytest.approx(scaling["image_std"], abs=1e-4)


@pytest.mark.parametrize("name", ["fasterrcnn_mobilenet_v3_large_320_fpn", "lraspp_mobilenet_v3_large"])
def test_torchvisions_take_fine_tuned_weights(name):
    torch.save(models.get_model(name, weights_backbone=None, num_classes=4).state_dict(), "tuned.pt")
    write_scenes(12)
    settings = sets("data.size=64", "train.min_steps=2", UNTRAINED)
    run_on("posthoc", "--weights", "tuned.pt", *settings, model=f"torchvision:{name}")
    explained = flint("explain", "data/test/0.png", "--run", "run", "--no-pictures", "--json").json
    assert list(explained["scores"]) == CLASSES


@pytest.mark.parametrize("family", ["Detr", "ConditionalDetr"])
@pytest.mark.parametrize("size", [{"max_height": 48, "max_width": 48}, {"shortest_edge": 32, "longest_edge": 48}])
def test_a_padding_processor_and_its_post_processing_give_flints_scores(family, size):
    """The outputs have no names and are one more than the classes, which does not make the last one `no object`."""
    net = tiny_detr(family, [f"LABEL_{number}" for number in range(4)])
    processor = getattr(transformers, f"{family}ImageProcessor")(size=size, pad_size={"height": 48, "width": 48})
    net.save_pretrained("model")
    processor.save_pretrained("model")
    write_scenes(12)
    predictor, images = ready(UNTRAINED, model="model")
    image = Image.fromarray(scene(0)[0]).resize((96, 48))
    pixels = torch.tensor(images.test.preprocessing.pixels(image)).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        theirs = processor.post_process_object_detection(net(**processor(image, return_tensors="pt")), 0)[0]
        ours = predictor.logits(pixels).sigmoid()[0]
        whole = net(**processor(image, return_tensors="pt")).logits[0]
    chances = whole.softmax(1) if family == "Detr" else whole.sigmoid()
    assert float(chances[:, :4].max()) == pytest.approx(float(theirs["scores"].max()))
    assert ours.tolist() == pytest.approx(chances.amax(0)[1:4].tolist(), abs=1e-3)


@pytest.mark.parametrize("is_from_imagenet", [True, False])
def test_ssdlite_has_the_tail_that_its_weights_have(monkeypatch, is_from_imagenet):
    imagenet = models.MobileNet_V3_Large_Weights.IMAGENET1K_V1
    monkeypatch.setattr(type(imagenet), "get_state_dict", lambda *_, **__: models.mobilenet_v3_large().state_dict())
    name = "ssdlite320_mobilenet_v3_large"
    original = models.get_model(name, weights_backbone=imagenet if is_from_imagenet else None, num_classes=4)
    loaded = sources.load(ModelRequest(Model(name=f"torchvision:{name}"), original.state_dict()))
    assert (str(loaded.net), loaded.outputs) == (str(original), 4)


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
def test_faster_rcnn_has_the_epsilon_of_the_weights_that_it_was_tuned_from():
    def epsilon(state, **settings):
        request = ModelRequest(Model(name="torchvision:fasterrcnn_resnet50_fpn", **settings), state)
        with torch.device("meta"):
            return sources.load(request).net.backbone.body.bn1.eps

    with torch.device("meta"):
        shapes = models.get_model("fasterrcnn_resnet50_fpn", weights_backbone=None).state_dict()
    fresh = {key: torch.ones(()).expand(value.shape) for key, value in shapes.items()}
    frozen = {key: value for key, value in fresh.items() if "num_batches" not in key}
    assert (epsilon(fresh), epsilon(frozen), epsilon(frozen, norm_epsilon=1e-5)) == (1e-5, 0, 1e-5)
