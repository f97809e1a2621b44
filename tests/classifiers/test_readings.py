"""An output's layout, its activation and the order of its classes are stated by the maker, proven, or refused."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from things import BODY, CLASSES, SIDE, ticks, write_annotations, write_rows, write_scenes

from flint_cli.api.runs import make_job
from flint_cli.config.recipe_files import parse_overrides
from flint_cli.features.fit.setup import ready_classifier
from flint_cli.support.errors import InputError

CORNERS = "torch.cat([boxes[..., :2] - 4, boxes[..., :2] + 4], 2)"
ONE = "(0 * boxes[..., :1] + 1)"
YOLO = "torch.cat([boxes, chances], 2).transpose(1, 2)"


def write_net(returned):
    """Unlike that of `things`, it makes no mistake."""
    code = BODY.replace("FORWARD", f"return {returned}").replace("14.0, 10", "14.0, 0")
    Path("net.py").write_text(code)
    scope = {}
    exec(code, scope)
    return scope["build"]().eval()


def export(returned, is_last=False, open_axes=(0,), **metadata):
    net = write_net(returned)
    if is_last:
        net.register_forward_pre_hook(lambda _, inputs: inputs[0].permute(0, 3, 1, 2))
    example = torch.zeros(1, SIDE, SIDE, 3) if is_last else torch.zeros(1, 3, SIDE, SIDE)
    axes = {"x": {axis: f"open{axis}" for axis in open_axes}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (example,), "model.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
    model = onnx.load("model.onnx")
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, "model.onnx")


def ready(*settings, model="net.py:build", data="labels.csv", classes=None):
    job = make_job({"model": model, "data": data, "classes": classes, "settings": parse_overrides(settings)}, True)
    _, _, predictor, images = ready_classifier(job, torch.device("cpu"))
    return predictor, images


@torch.no_grad()
def accuracy(predictor, images):
    test = images.test
    return float(((predictor.logits(test.pixels(torch.arange(len(test)))) > 0) == test.targets).float().mean())


def only_red(scenes):
    write_rows("labels.csv", [("path", "split", "labels"), *((p, s, "red" * ticks(own)[0]) for p, s, own in scenes)])
    return ["model.task=detection"]


def boxes_in(predictor, scenes):
    """In pixels: those found in an image that has a red square, and that square's."""
    path, _, squares = next(one for one in scenes if ticks(one[2])[0])
    pixels = torch.tensor(np.array(Image.open(path))).permute(2, 0, 1)[None] / 255
    found = [[SIDE * value for value in one.box] for one in predictor.find(pixels)[0] if one.output == 0]
    return np.array(found), np.array(squares[0][1:])


@pytest.fixture
def scenes():
    return write_scenes(90)


@pytest.mark.parametrize(
    ("rows", "layout"),
    [
        (f"{CORNERS}, chances[..., :1], 0 * {ONE}", "yolo-end-to-end"),
        (f"{CORNERS} / 32, chances[..., :1], 0 * {ONE}", "yolo-end-to-end"),
        (f"{CORNERS}.where(chances[..., :1] > 0.2, -boxes), chances[..., :1], 0 * {ONE}", "yolo-end-to-end"),
        (f"{CORNERS}, chances[..., :1], 0 * {ONE}, {ONE} * torch.linspace(0, 1, 32)", "yolo-end-to-end"),
        (f"boxes / 32, chances[..., :1], 0 * {ONE}", "rt-detr-end-to-end"),
        (f"boxes, chances[..., :1], 0.99 * {ONE}", "yolo-v5"),
        (f"boxes, chances[..., :1], {ONE}", "yolo-v5"),
        ("boxes / 32, chances[..., :1]", "rt-detr"),
    ],
)
def test_a_table_for_one_class_is_told_from_those_of_its_shape(scenes, rows, layout):
    export(f"torch.cat([{rows}], 2)", names={0: "red"})
    predictor, images = ready(*only_red(scenes), model="model.onnx")
    assert (predictor.scores.layout.name, accuracy(predictor, images)) == (layout, 1)
    found, square = boxes_in(predictor, scenes)
    assert np.abs(found - square).max() == pytest.approx(2)


@pytest.mark.parametrize("growth", [0, 0.4])
def test_yoloxs_offsets_are_decoded_and_others_are_refused(scenes, growth):
    chances = "nn.functional.avg_pool2d(planes, 2).flatten(2).transpose(1, 2).sigmoid()"
    rows = f"torch.cat([{ONE}[:, :16] * torch.tensor([0.5, 0.5, {growth}, {growth}, 1]), {chances}], 2)"
    write_net(f"nn.functional.pad({rows}, (0, 0, 0, 5))")
    found, square = boxes_in(ready()[0], scenes)
    assert found[0] == pytest.approx(square + 4 * np.expm1(growth) * np.array([-1, -1, 1, 1]), abs=1e-4)
    write_net(rows)
    with pytest.raises(InputError, match="decoded"):
        ready()


@pytest.mark.parametrize("names", [CLASSES[::-1], dict(enumerate(CLASSES[::-1])), json.dumps(CLASSES[::-1])])
def test_an_exports_names_are_used_however_they_are_written(scenes, names):
    export(f"torch.cat([boxes, {ONE}, chances.flip(2)], 2)", names=names, stride=32)
    predictor, images = ready(model="model.onnx")
    assert (accuracy(predictor, images), images.test.preprocessing.resize) == (1, "letterbox")


def test_yolos_numbers_count_the_models_classes_and_not_those_chosen(scenes):
    export(YOLO, names=dict(enumerate(CLASSES)), task="detect")
    labels = write_annotations("yolo", scenes)
    predictor, images = ready(f"data.subject={labels}", model="model.onnx", data="data", classes=["blue", "green"])
    assert (images.classes, accuracy(predictor, images)) == (["blue", "green"], 1)


def test_an_export_that_suppresses_for_one_image_loses_none(scenes):
    first_only = "(0 * chances[..., :1] + 1).cumsum(0).eq(1) * chances[..., :1]"
    export(f"torch.cat([{CORNERS}, {first_only}, 0 * {ONE}], 2)", names={0: "red"}, args={"nms": True}, batch=1)
    assert accuracy(*ready(*only_red(scenes), model="model.onnx")) == 1


@pytest.mark.parametrize("names", [{"names": CLASSES}, {}])
def test_planes_may_come_last(scenes, names):
    export("nn.functional.interpolate(planes, scale_factor=4.0).sigmoid().permute(0, 2, 3, 1)", True, **names)
    assert accuracy(*ready(model="model.onnx")) == 1


@pytest.mark.parametrize(
    ("planes", "classes", "outputs", "layout"),
    [
        ("planes + torch.tensor([2, 0, 0])[:, None, None]", CLASSES, None, "sigmoid"),
        ("torch.cat([planes, 0 * planes[:, :1]], 1) + 9", [*CLASSES, "floor"], None, "softmax"),
        ("torch.cat([planes, 0 * planes[:, :1]], 1) - 9", CLASSES, [0, 1, 2], "softmax"),
        ("torch.cat([0 * planes[:, :1], planes], 1)", CLASSES, [1, 2, 3], "softmax"),
    ],
)
def test_a_segmenters_activation_and_background_are_proven_or_asked_for(scenes, planes, classes, outputs, layout):
    write_net(planes)
    rows = [(path, split, *[*ticks(own), 1][: len(classes)]) for path, split, own in scenes]
    write_rows("labels.csv", [("path", "split", *classes), *rows])
    predictor, images = ready()
    assert (predictor.scores.layout.name, predictor.scores.outputs, accuracy(predictor, images)) == (layout, outputs, 1)
    with pytest.raises(InputError, match=rf"model\.layout={layout}"):
        ready(data="data", classes=classes)
    if outputs is None:
        assert ready(f"model.layout={layout}", data="data", classes=classes)[0].scores == predictor.scores


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("value", [None, -1])
def test_an_input_with_open_axes_is_tried(scenes, is_last, value):
    export("planes.amax((2, 3))", is_last, open_axes=range(4))
    model = onnx.load("model.onnx")
    for axis in model.graph.input[0].type.tensor_type.shape.dim if value else ():
        axis.dim_value = value
    onnx.save(model, "model.onnx")
    assert accuracy(*ready(model="model.onnx")) == 1


def test_weights_behind_links_are_read(scenes):
    export("planes.amax((2, 3))")
    Path("blobs").mkdir()
    onnx.save(onnx.load("model.onnx"), "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    for number, name in enumerate(("model.onnx", "w.bin")):
        Path(name).symlink_to(Path(name).rename(f"blobs/{number}"))
    assert accuracy(*ready(model="model.onnx")) == 1


@pytest.mark.parametrize("returned", [YOLO, "planes.amax((2, 3))"])
def test_outputs_follow_the_categories_ids_or_the_right_order_is_shown(scenes, returned):
    write_net(returned)
    coco = json.loads(Path(write_annotations("coco", scenes)).read_text())
    Path("coco.json").write_text(json.dumps(coco | {"categories": coco["categories"][::-1]}))
    settings = ("data.subject=coco.json", "model.task=multi-label")
    predictor, images = ready(*settings, data="data")
    assert (images.classes, accuracy(predictor, images)) == (CLASSES, 1)
    write_net(returned.replace("chances", "chances[..., [1, 2, 0]]").replace("planes", "planes[:, [1, 2, 0]]"))
    with pytest.raises(InputError, match="--classes green,blue,red"):
        ready(*settings, data="data")


def test_a_model_at_chance_is_a_misreading_until_shown_otherwise(scenes):
    write_net("(1e4 * x[:, :, 0, 0].sum(1, keepdim=True) + 0 * planes.amax((2, 3)) + torch.arange(3)).sin()")
    with pytest.raises(InputError, match=r"at chance.*data\.search=false"):
        ready()
    assert accuracy(*ready("data.search=false")) < 0.7


def test_the_reading_is_printed_in_one_line(scenes, caplog):
    write_net(YOLO)
    with caplog.at_level("INFO"):
        ready()
    line = (
        "Reading: layout yolo-v8, for red, green, blue, in the order of the table's columns (a mean AUC of 1.00 on 60"
    )
    assert f"{line} training images)" in caplog.messages


def test_a_detectors_batch_waits_for_the_device_once(scenes):
    write_net("[{'boxes': b, 'labels': c.argmax(1) + 1, 'scores': c.amax(1)} for b, c in zip(boxes, chances)]")
    predictor, _ = ready()
    with torch.profiler.profile() as profile:
        predictor.logits(torch.rand(9, 3, SIDE, SIDE))
    assert sum(event.name == "aten::item" for event in profile.events()) <= 1
