import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import things
import torch
from colours import NAMES, fit, on_run, photo, write_model, write_photos
from conftest import flint
from onnxruntime import quantization
from torch import nn

import flint_cli


class Converted(nn.Module):
    def __init__(self, net, convert):
        super().__init__()
        self.net, self.convert = net, convert

    def forward(self, x):
        return self.net(self.convert(x))


def export(net, example, is_fixed=False, **metadata):
    axes = None if is_fixed else {"x": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net.eval(), (example,), "model.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
    model = onnx.load("model.onnx")
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "model.onnx")


def session_of(path="model.onnx"):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def as_floats(pixels):
    return (pixels.transpose(0, 3, 1, 2) / 255).astype(np.float32)


def flints_logits(pixels, run="run"):
    return flint_cli.open_run(run, device="cpu").model(torch.from_numpy(as_floats(pixels))).logits


PIXELS = np.stack([photo(number % 3, 900 + number) for number in range(5)])


@pytest.mark.parametrize("form", ["plain", "fixed batch", "bytes, channels last", "external weights"])
def test_the_scores_are_onnxruntimes_and_the_run_holds_the_model(form):
    net = write_model()
    write_photos()
    inputs = PIXELS if "bytes" in form else as_floats(PIXELS)
    net = Converted(net, lambda x: x.permute(0, 3, 1, 2) / 255) if "bytes" in form else net
    export(net, torch.from_numpy(inputs), is_fixed=form == "fixed batch")
    if form == "external weights":
        onnx.save(onnx.load("model.onnx"), "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    (expected,) = session_of().run(None, {"x": inputs})
    assert fit(model="model.onnx").json["accuracy"] == 1
    Path("model.onnx").unlink()
    assert flints_logits(PIXELS[:3]).numpy() == pytest.approx(expected[:3], abs=1e-4)


def test_a_quantised_file_is_checked_explained_gated_and_compared():
    write_photos()
    export(write_model(), torch.rand(2, 3, 20, 20), names="{0: 'apple', 1: 'lime', 2: 'plum'}")
    batches = iter([{"x": as_floats(PIXELS)}])
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(batches, None)})
    quantization.quantize_static("model.onnx", "int8.onnx", reader())
    fit(out="original")
    result = fit("--require", "accuracy>=0.8", command="check", model="int8.onnx")
    assert "AM+PI needs gradients" in result.err
    (expected,) = session_of("int8.onnx").run(None, {"x": as_floats(PIXELS)})
    assert flints_logits(PIXELS).numpy() == pytest.approx(expected, abs=1e-4)
    assert on_run("explain", "data/test/lime/61.png").json["predicted"] == NAMES[1]
    assert flint("compare", "original", "run", "--trust-code", "--json").json["accuracy_change"] == 0
    assert "ONNX" in on_run("repair", "--auto", status=2).err
    Path("int8.onnx").write_bytes(Path("model.onnx").read_bytes())
    assert "have changed" in on_run("check", status=2).err


def plain_decoding(rows):
    """Boxes of rows (x, y, width, height, a score for each class), by greedy suppression within a class."""
    kept = []
    for row in sorted(rows, key=lambda row: -row[4:].max()):
        box = np.concatenate([row[:2] - row[2:4] / 2, row[:2] + row[2:4] / 2])
        overlaps = [np.prod((8 - np.abs(box[:2] - other[:2])).clip(0)) for _, other in kept]
        rivals = [area / (128 - area) for area, (c, _) in zip(overlaps, kept, strict=True) if c == row[4:].argmax()]
        if row[4:].max() >= 0.25 and max(rivals, default=0) <= 0.45:
            kept.append((row[4:].argmax(), box))
    return sorted((things.CLASSES[c], box.tolist()) for c, box in kept)


@pytest.mark.parametrize("form", ["yolo-v8", "yolo-v5"])
def test_yolos_boxes_match_a_plain_decoding(form):
    names = str(dict(enumerate(things.CLASSES)))
    export(things.write_net(form), torch.rand(1, 3, 32, 32), True, names=names, task="detect", imgsz="[32, 32]")
    scenes = things.write_scenes(90)
    assert things.run_on("posthoc", model="model.onnx").json["map"] > 0.8
    number = next(number for number, (_, _, squares) in enumerate(scenes) if len(squares) == 3)
    (table,) = session_of().run(None, {"x": as_floats(things.scene(number)[0][None])})
    rows = table[0].T if form == "yolo-v8" else np.concatenate([table[0, :, :4], table[0, :, 4:5] * table[0, :, 5:]], 1)
    objects = on_run("explain", scenes[number][0]).json["objects"]
    assert len(objects) >= 3
    assert sorted((one["class"], one["box"]) for one in objects) == plain_decoding(rows)


def test_a_file_that_cannot_be_read_is_refused_with_what_it_holds():
    write_photos()
    Path("model.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert "Cannot read" in fit(model="model.onnx", status=2).err
    export(nn.Linear(4, 3), torch.rand(2, 4))
    assert "float ['?', 4]" in fit(model="model.onnx", status=2).err
