"""Where classifiers come from, and that each is run as its owner runs it."""

import argparse
import collections
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from conftest import NET, flint, sets
from PIL import Image
from torch import nn
from torch.nn.utils import prune

import flint_cli
from flint_cli.classifiers import sources
from flint_cli.classifiers.checkpoints import read_weights
from flint_cli.classifiers.processors import measure_processor
from flint_cli.classifiers.source import ModelRequest
from flint_cli.config.model import Model
from flint_cli.data.images import Preprocessing
from flint_cli.support.errors import InputError

# The models are untrained, and flint would stop for one at chance.
FEW_STEPS = {"data.search": False, "train.min_steps": 2, "train.min_images": 0, "train.epochs": 1}
QUICK = sets(*(f"{key}={value}" for key, value in FEW_STEPS.items()))


def load(name, state=None, module=None, notes=None, size=None, **settings):
    return sources.load(ModelRequest(Model(name=name, **settings), state, module=module, notes=notes or {}, size=size))


def same_outputs(net, original, side=32):
    pixels = torch.rand(2, 3, side, side)
    return torch.allclose(net.eval()(pixels), original.eval()(pixels), atol=1e-5)


def posthoc(model, data, *more, status=0):
    return flint("posthoc", "--model", model, "--data", data, *QUICK, "--json", "--out", "run", *more, status=status)


def test_a_changed_model_file_is_noticed_but_a_moved_one_is_not(shapes):
    Path("changing_layers.py").write_text(NET)
    Path("net.py").write_text("from changing_layers import Net\nbuild = lambda: Net()\n")
    posthoc("net.py:build", shapes)
    explain = ("explain", shapes / "test/bar/000.png", "--run", "run", "--no-pictures")
    Path("moved.py").write_bytes(Path("net.py").read_bytes().replace(b"\n", b"\r\n"))
    assert "changed" not in flint(*explain, "--model", "moved.py:build").err
    Path("changing_layers.py").write_text(NET.replace("amax", "mean"))
    assert "no longer gives the answers" in flint(*explain, "--trust-code", status=2).err
    assert "code has changed" in posthoc("net.py:build", shapes, "--resume", status=2).err


def test_a_timm_module_gets_timms_normalisation_unless_one_is_stated(shapes, caplog):
    net = timm.create_model("test_resnet", num_classes=3)
    run = flint_cli.fit(net, shapes, settings=FEW_STEPS)
    assert (run.preprocessing.mean, run.preprocessing.std) == (net.pretrained_cfg["mean"], net.pretrained_cfg["std"])
    assert "timm's normalisation" in caplog.text
    caplog.clear()
    run = flint_cli.fit(net, shapes, settings=FEW_STEPS | {"data.mean": 0, "data.std": 1})
    assert (run.preprocessing.mean, run.preprocessing.std) == ((0,), (1,))
    assert "normalisation" not in caplog.text


def test_a_wrapped_hub_model_is_warned_about():
    wrapped = nn.Sequential(timm.create_model("test_resnet"), nn.Softmax(1))
    assert "data.mean" in load("python-object", module=wrapped).mean_warning


class AttributeDict(dict):
    """As Lightning stores its hyperparameters."""


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "extra",
    [
        [np.float64(0.9), np.arange(3), np.random.RandomState(0).get_state()],
        argparse.Namespace(data=Path("data"), inner=SimpleNamespace(size=range(3))),
        collections.defaultdict(list, losses=[1.0]),
        AttributeDict(lr=np.float32(0.1)),
    ],
    ids=["numpy", "namespaces", "defaultdict", "lightning"],
)
def test_plain_data_beside_the_weights_are_passed_over(extra, zipped):
    torch.save({"model": {"a": torch.ones(1)}, "extra": extra}, "best.pt", _use_new_zipfile_serialization=zipped)
    assert read_weights(Path("best.pt")) == {"a": torch.ones(1)}


def test_omegaconf_settings_beside_the_weights_are_passed_over():
    omegaconf = pytest.importorskip("omegaconf")
    settings = omegaconf.OmegaConf.create({"lr": 0.1, "sizes": [1, 2], "data": {"root": Path("data"), "a": "${lr}"}})
    torch.save({"state_dict": {"a": torch.ones(1)}, "hyper_parameters": settings}, "best.ckpt")
    assert read_weights(Path("best.ckpt")) == {"a": torch.ones(1)}


def test_nothing_beside_the_weights_is_ever_called():
    class Saving:
        def __reduce__(self):
            return np.save, ("made.npy", 1)

    class Opening:
        def __reduce__(self):
            return shutil.copy, ("best.pt", "copy.pt")

    torch.save({"model": {"a": torch.ones(1)}, "extra": Saving()}, "best.pt")
    assert list(read_weights(Path("best.pt"))) == ["a"]
    torch.save({"model": {"a": torch.ones(1)}, "extra": Opening()}, "best.pt")
    with pytest.raises(InputError, match=r"full unpickling.*shutil\.copy"):
        read_weights(Path("best.pt"))
    assert [path.name for path in Path().iterdir()] == ["best.pt"]


def named_head(inputs):
    layers = {"z": nn.Linear(inputs, 8), "relu": nn.ReLU(), "a": nn.Linear(8, 2)}
    return nn.Sequential(collections.OrderedDict(layers))


@pytest.mark.parametrize(
    ("name", "path", "head"),
    [
        ("torchvision:shufflenet_v2_x0_5", "fc", lambda: nn.Sequential(nn.Dropout(), nn.Linear(1024, 2))),
        ("torchvision:shufflenet_v2_x0_5", "fc", lambda: named_head(1024)),
        ("torchvision:mnasnet0_5", "classifier", lambda: nn.Linear(1280, 2)),
        ("torchvision:mobilenet_v3_small", "classifier.3", lambda: nn.Sequential(nn.Dropout(), nn.Linear(1024, 2))),
        (
            "timm:test_resnet",
            "fc",
            lambda: nn.Sequential(nn.Linear(96, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2)),
        ),
    ],
)
def test_a_replaced_head_is_rebuilt_under_its_own_keys(name, path, head):
    hub, _, model = name.partition(":")
    original = timm.create_model(model) if hub == "timm" else torchvision.models.get_model(model)
    original.set_submodule(path, head())
    first = load(name, dict(original.state_dict()))
    reopened = load(name, dict(sorted(first.net.state_dict().items())), notes=json.loads(json.dumps(first.notes)))
    assert first.net.state_dict().keys() == original.state_dict().keys()
    assert same_outputs(first.net, original)
    assert same_outputs(reopened.net, original)


def test_a_guessed_activation_is_left_to_be_tested_and_can_be_set():
    original = timm.create_model("test_resnet")
    original.fc = nn.Sequential(nn.Linear(96, 8), nn.Tanh(), nn.Linear(8, 2))
    assert same_outputs(load("timm:test_resnet", original.state_dict(), head_activation="tanh").net, original)
    guessed = load("timm:test_resnet", original.state_dict(), weights="w.pt")
    assert not same_outputs(guessed.net, original)
    assert "tanh" in guessed.guesses["head_activation"]


def test_a_head_that_lacks_a_key_is_not_taken_for_another_head():
    state = timm.create_model("test_resnet", num_classes=2).state_dict()
    del state["fc.bias"]
    with pytest.raises(InputError, match=r"missing: fc\.bias"):
        load("timm:test_resnet", state)


@pytest.mark.parametrize("size", [None, (64, 64)])
def test_a_vit_fine_tuned_at_another_size(size):
    original = timm.create_model("test_vit", img_size=64, num_classes=2)
    first = load("timm:test_vit", original.state_dict(), size=size)
    reopened = load("timm:test_vit", original.state_dict(), notes=first.notes, size=(64, 64))
    assert first.expects["size"] == (64, 64)
    assert same_outputs(first.net, original, 64)
    assert same_outputs(reopened.net, original, 64)


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
def test_torchvisions_vit_at_another_size():
    with torch.device("meta"):
        state = torchvision.models.vit_b_32(image_size=96, num_classes=2).state_dict()
        assert load("torchvision:vit_b_32", state).expects["size"] == (96, 96)


def test_transform_input_is_a_guess_to_be_tested_unless_it_is_set():
    original = torchvision.models.googlenet(num_classes=2, aux_logits=False, init_weights=False)
    state = original.state_dict()
    stated = load("torchvision:googlenet", state, weights="w.pt", transform_input=False)
    assert not stated.net.transform_input
    assert not load("torchvision:googlenet", state, notes=stated.notes).net.transform_input
    guessed = load("torchvision:googlenet", state, weights="w.pt")
    assert guessed.net.transform_input
    assert (stated.guesses, guessed.guesses) == ({}, {"transform_input": [True, False]})


def test_pruned_modules_and_their_weights(shapes):
    original = timm.create_model("test_resnet", num_classes=3)
    prune.l1_unstructured(original.conv1[0], "weight", amount=0.5)
    assert same_outputs(load("timm:test_resnet", original.state_dict()).net, original)
    run = flint_cli.fit(original, shapes, settings=FEW_STEPS)
    assert run.model.predictor.net.state_dict().keys() == original.state_dict().keys()
    assert same_outputs(run.model.predictor.net, original)


class TwoInputs(nn.Module):
    def forward(self, image, age):
        return image + age


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("convert", "words"),
    [
        (lambda net: torch.export.export(net, (torch.rand(2, 3),)).module(), "torch.export"),
        (lambda net: torch.ao.quantization.quantize_dynamic(net, {nn.Linear}), "quantis"),
        (torch.jit.script, "TorchScript"),
        (lambda net: TwoInputs(), r"2 inputs \(image, age\)"),
    ],
)
def test_models_that_cannot_be_explained_are_named_as_such(convert, words):
    with pytest.raises(InputError, match=words):
        load("python-object", module=convert(nn.Sequential(nn.Linear(3, 2))))


@pytest.mark.filterwarnings("ignore")
def test_such_models_files_are_named_too():
    net = nn.Sequential(nn.Linear(3, 2))
    torch.save(torch.ao.quantization.quantize_dynamic(net, {nn.Linear}).state_dict(), "small.pt")
    torch.jit.script(net).save("script.pt")
    for name, words in (("small.pt", "quantis"), ("script.pt", "TorchScript")):
        with pytest.raises(InputError, match=words):
            read_weights(Path(name))
    with pytest.raises(InputError, match="ONNX"):
        load("model.onnx")


def test_a_regressor_is_named_as_such(shapes):
    Path("age.py").write_text(NET + "def age():\n    net = Net(1)\n    net.out.bias.data += 40\n    return net\n")
    assert "regression model" in posthoc("age.py:age", shapes, "--classes", "bar,dot,ring", status=2).err


def save_vit(folder, labels=("ring", "Bar", "dot, spot"), **more):
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=16, patch_size=4, id2label=dict(enumerate(labels)), **shape, **more)
    net = transformers.ViTForImageClassification(config).eval()
    net.save_pretrained(folder)
    return net


def test_a_transformers_folder_brings_its_labels_and_preprocessing_and_can_then_go(shapes):
    net = save_vit("saved")
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16}, image_mean=[0.1, 0.2, 0.3])
    processor.save_pretrained("saved")
    posthoc("saved", shapes)
    shutil.rmtree("saved")
    path = shapes / "test/bar/000.png"
    expected = net(**processor(Image.open(path).convert("RGB"), return_tensors="pt")).logits.softmax(1)[0]
    record = flint("explain", path, "--run", "run", "--json", "--no-pictures").json
    assert record["predicted"] == ["ring", "bar", "dot"][expected.argmax()]
    assert record["probability"] == pytest.approx(expected.max().item(), abs=1e-5)


@pytest.mark.parametrize(
    "family", ["ViT", "ConvNext", "DeiT", "Levit", "MobileViT", "PoolFormer", "EfficientNet", "Bit"]
)
def test_a_measured_processor_gives_the_processors_pixels(family):
    processor = getattr(transformers, f"{family}ImageProcessor")(**({"size": 288} if family == "MobileViT" else {}))
    colours = np.random.RandomState(0).randint(0, 256, (12, 16, 3), np.uint8)
    image = Image.fromarray(colours).resize((640, 480), Image.Resampling.BICUBIC)
    expects = measure_processor(processor, 3)
    ours = torch.tensor(expects.pixels(image)) / 255
    theirs = processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0)
    theirs = (theirs.flip(2) if expects.bgr else theirs) * torch.tensor(expects.std) + torch.tensor(expects.mean)
    assert (ours - theirs).abs().mean() < 0.01


def test_remote_code_runs_only_when_trusted(shapes, monkeypatch, tmp_path):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    save_vit("saved", auto_map={"AutoModelForImageClassification": "own.Own"})
    code = "from transformers import ViTForImageClassification\nopen('ran', 'w').close()\n"
    Path("saved/own.py").write_text(code + "class Own(ViTForImageClassification):\n    pass\n")
    assert "--trust-code" in posthoc("saved", shapes, status=2).err
    assert not Path("ran").exists()
    assert "data.mean" in posthoc("saved", shapes, "--trust-code").err
    assert Path("ran").exists()
    assert "--trust-code" in flint("evaluate", "--run", "run", status=2).err


def test_a_transformers_config_tells_a_multi_label_model(shapes):
    save_vit("tags", problem_type="multi_label_classification")
    assert "Task: multi-label" in posthoc("tags", shapes).err


@pytest.mark.parametrize("name", ["test_resnet", "deit_tiny_distilled_patch16_224", "levit_128s"])
def test_a_timm_folder_that_flint_writes_is_read_back_whole(name):
    small = {"img_size": 64} if name != "test_resnet" else {}
    original = timm.create_model(name, num_classes=3, **small)
    first = load(f"timm:{name}", original.state_dict(), size=(64, 64))
    steps = Preprocessing((64, 64), 3, mean=(0.1, 0.2, 0.3), std=(0.5,))
    first.save(first.net, Path("pretrained"), steps, ["b", "c", "a"])
    again = load("pretrained")
    assert (again.classes, again.expects["size"], again.expects["resize"]) == (["b", "c", "a"], (64, 64), "squash")
    assert (again.expects["mean"], again.expects["std"], again.expects["crop"]) == (steps.mean, (0.5,) * 3, 1)
    shutil.rmtree("pretrained")
    assert same_outputs(load(again.name, again.net.state_dict(), notes=again.notes).net, original, 64)


def test_a_timm_hub_model_reopens_from_its_notes(monkeypatch):
    def described(name, **options):
        config = {"input_size": (3, 32, 32), "num_classes": 2, "label_names": ["dog", "cat"], "mean": (0.1, 0.2, 0.3)}
        return config, "test_vit", {"depth": 1, "img_size": 32}

    original = timm.create_model("test_vit", num_classes=2, depth=1, img_size=32)
    with monkeypatch.context() as hub:
        hub.setattr(timm.models, "load_model_config_from_hf", described)
        hub.setattr(timm.models._factory, "load_model_config_from_hf", described)
        first = load("timm:hf-hub:someone/pets", original.state_dict())
    assert (first.classes, first.expects["mean"]) == (["dog", "cat"], (0.1, 0.2, 0.3))
    assert same_outputs(load("timm:hf-hub:someone/pets", original.state_dict(), notes=first.notes).net, original)
