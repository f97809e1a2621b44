import argparse
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file, save_model
from torch import nn

from flint_cli.classifiers import sources
from flint_cli.classifiers.checkpoints import load_strictly, own_keys, read_weights
from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.classifiers.scores import find_scores
from flint_cli.classifiers.source import ModelRequest
from flint_cli.classifiers.sources import timm_models
from flint_cli.classifiers.taps import Tap
from flint_cli.config.model import Model
from flint_cli.config.recipe import Interpreter
from flint_cli.data.images import Preprocessing
from flint_cli.features.fit.classifier import first_pass
from flint_cli.support.devices import training_dtype
from flint_cli.support.distributed import process_group
from flint_cli.support.errors import InputError
from flint_cli.support.tensor_files import read_tensors, write_tensors

LOGITS = torch.tensor([[2.0, -1.0, 0.5], [-3.0, 0.0, 4.0]])


def tapped(net, size=(16, 16), channels=3, **settings):
    pixels = torch.rand(2, channels, *size)
    predictor, *_ = first_pass(net, Preprocessing(size, channels), pixels)
    interpreter = Interpreter(**settings)
    predictor.taps = choose_taps(survey_layers(predictor, interpreter.layouts), interpreter, 0)
    return predictor, pixels


def build_hub_model(name, state, pretrained=True):
    classifier = sources.load(ModelRequest(Model(name=name), state, pretrained=pretrained))
    return classifier.net, classifier.expects


def small_net():
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(1024, 3))


def read_as(returned, **settings):
    return find_scores(returned, 2, Model(**settings)).logits(returned, 2)


def test_a_tap_before_an_in_place_relu_keeps_its_negatives():
    net = small_net()
    predictor, pixels = tapped(net, layers=["0"])
    expected = net[0](pixels).permute(0, 2, 3, 1)
    assert expected.min() < 0
    assert torch.allclose(predictor(pixels)[1][0], expected, atol=1e-6)
    assert torch.equal(predictor.tapped(pixels)[0], predictor(pixels)[1][0])


def test_a_layer_that_runs_twice_is_refused_and_never_drawn():
    net = torchvision.models.resnet18()
    with pytest.raises(InputError, match=r"runs more than once.*layer4\.1"):
        tapped(net, (64, 64), layers=["layer4.1.relu"])
    drawn = [tap.name for tap in tapped(net, (64, 64), random_layers=40)[0].taps]
    assert len(drawn) == 40
    assert not any(name.endswith(".relu") for name in drawn)
    assert drawn == [tap.name for tap in tapped(net, (64, 64), random_layers=40)[0].taps]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (torchvision.models.resnet18, [("layer3", "channels-first", 14), ("layer4", "channels-first", 7)]),
        (
            lambda: timm.create_model("vit_tiny_patch16_224", depth=4, reg_tokens=2),
            [("blocks.2", "tokens", 14), ("norm", "tokens", 14)],
        ),
        (
            lambda: timm.create_model("swin_tiny_patch4_window7_224", depths=(1, 1, 1, 1), embed_dim=24),
            [("layers.2", "channels-last", 14), ("norm", "channels-last", 7)],
        ),
        (
            lambda: timm.create_model("vit_small_patch32_224", depth=4),
            [("blocks.2", "tokens", 7), ("norm", "tokens", 7)],
        ),
        (
            lambda: timm.create_model("vit_tiny_patch16_224", depth=4, global_pool="map"),
            [("blocks.2", "tokens", 14), ("attn_pool.kv", "tokens", 14), ("fc_norm", "flat", 1)],
        ),
        (
            lambda: torchvision.models.SwinTransformer([4, 4], 16, [2, 2, 2, 2], [1, 1, 1, 1], [7, 7]),
            [("features.5", "channels-last", 14), ("permute", "channels-first", 7)],
        ),
    ],
)
def test_automatic_taps(build, expected):
    predictor, pixels = tapped(build(), (224, 224))
    assert [(tap.name, tap.layout, tap.grid[0]) for tap in predictor.taps] == expected
    assert [tap.shape[1:] for tap in predictor.tapped(pixels)] == [(*tap.grid, tap.channels) for tap in predictor.taps]


def test_prefix_tokens_are_dropped_and_a_layout_can_be_overridden():
    tokens = torch.arange(5.0).view(1, 5, 1)
    assert Tap("", "tokens", 1, (2, 2)).arrange(tokens)[0, :, :, 0].tolist() == [[1, 2], [3, 4]]
    predictor, _ = tapped(small_net(), layers=["0"], layouts={"0": "channels-last"})
    assert predictor.taps == [Tap("0", "channels-last", 16, (4, 16))]


def test_a_model_without_a_grid_is_tapped_flat():
    net = nn.Sequential(nn.Flatten(), nn.Linear(768, 9), nn.ReLU(), nn.Linear(9, 3))
    assert tapped(net)[0].taps == [Tap("2", "flat", 9, (1, 1))]


def test_a_model_that_views_its_features_runs():
    class Viewing(nn.Sequential):
        def forward(self, x):
            return self[3](self[0](x).view(len(x), -1))

    predictor, pixels = tapped(Viewing(*small_net()))
    assert predictor(pixels)[0].shape == (2, 3)


def test_inference_halves_its_batch_until_it_fits_and_remembers():
    predictor, _ = tapped(small_net())
    pixels = torch.rand(11, 3, 16, 16)
    logits, taps = predictor(pixels)
    batches = []

    def allocate(layer, inputs):
        batches.append(len(inputs[0]))
        if len(inputs[0]) > room:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    predictor.net.register_forward_pre_hook(allocate)
    room = 3
    torch.testing.assert_close(predictor(pixels), (logits, taps))
    predictor.logits(pixels[:4])
    assert batches == [11, 5, 2, 2, 2, 2, 2, 1, 2, 2]
    room = 0
    with pytest.raises(RuntimeError, match="allocate memory"):
        predictor(pixels)


def test_tensors_that_were_read_no_longer_depend_on_their_file():
    write_tensors(path := Path("checkpoint"), {"a": torch.ones(2000)})
    state = read_tensors(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert state["a"].sum() == 2000


def test_no_hooks_stay_after_a_failure():
    predictor, pixels = tapped(small_net())
    for count in range(1000):
        if count == 500:
            with pytest.raises(RuntimeError):
                predictor(pixels[..., :5])
        predictor.tapped(pixels)
    assert not any(module._forward_hooks for module in predictor.modules())


@pytest.mark.parametrize(
    "output",
    [
        (LOGITS, torch.ones(2, 4, 5, 5)),
        {"logits": LOGITS, "pooled": torch.ones(2, 9)},
        SimpleNamespace(logits=LOGITS),
        LOGITS[..., None, None],
    ],
)
def test_scores_are_found_in_any_wrapping(output):
    assert torch.equal(read_as(output), LOGITS)


def test_ambiguous_outputs_are_asked_about():
    with pytest.raises(InputError, match=r"0 \(9 wide\), 1 \(3 wide\).*model\.key"):
        read_as((torch.randn(2, 9), LOGITS))
    assert torch.equal(read_as((torch.randn(2, 9), LOGITS), key=1), LOGITS)


@pytest.mark.parametrize("ending", [torch.softmax, torch.log_softmax])
def test_softmax_endings_give_the_same_targets(ending):
    assert torch.allclose(read_as(ending(LOGITS, 1)).softmax(1), LOGITS.softmax(1), atol=1e-6)
    assert torch.allclose(read_as(ending(LOGITS, 1), output=2).softmax(1)[:, 1], LOGITS.softmax(1)[:, 2], atol=1e-6)


@pytest.mark.parametrize("output", [LOGITS[:, :1], LOGITS[:, 0], LOGITS[:, :1].sigmoid()])
def test_one_output_is_no_against_yes(output):
    assert torch.allclose(read_as(output), torch.tensor([[0, 2.0], [0, -3.0]]), atol=1e-5)


def test_independent_sigmoids_are_never_softmaxed():
    with pytest.raises(InputError, match=r"model\.task=multi-label"):
        read_as(LOGITS.sigmoid())
    assert torch.allclose(read_as(LOGITS.sigmoid(), output=2), torch.tensor([[0, 0.5], [0, 4.0]]), atol=1e-4)


def test_small_logits_are_not_taken_for_probabilities():
    net = nn.Sequential(nn.Flatten(), nn.Linear(16, 1))
    net[1].bias.data.fill_(0.5)
    _, output, dense = first_pass(net, Preprocessing((4, 4), 1), torch.zeros(2, 1, 4, 4))
    assert find_scores(output, 2, Model(), dense).logits(output, 2).tolist() == [[0, 0.5]] * 2


def test_a_class_map_picks_outputs():
    assert read_as(LOGITS, class_map={"b": 2, "a": 0}).tolist() == [[0.5, 2], [4, -3]]
    with pytest.raises(InputError, match="output 3, but the model has 3"):
        read_as(LOGITS, class_map={"b": 3, "a": 0})


@pytest.mark.parametrize("form", ["plain.pt", "lightning.ckpt", "script.pth", "weights.safetensors"])
def test_checkpoints_in_their_usual_wrappings(tmp_path, form):
    state, net, path = small_net().state_dict(), small_net(), tmp_path / form
    wrapped = {f"model._orig_mod.{key}": value for key, value in state.items()} | {"loss.weight": torch.ones(3)}
    contents = {
        "plain.pt": state,
        "lightning.ckpt": {"epoch": 3, "state_dict": wrapped},
        "script.pth": {"model": {f"module.{k}": v for k, v in state.items()}, "args": argparse.Namespace(lr=1)},
    }
    torch.save(contents[form], path) if form in contents else save_file(state, path)
    load_strictly(net, own_keys(read_weights(path), net), form)
    assert all(torch.equal(value, state[key]) for key, value in net.state_dict().items())


def test_a_missing_key_or_a_pickled_model_is_refused(tmp_path):
    state = small_net().state_dict()
    del state["3.bias"]
    with pytest.raises(InputError, match=r"missing: 3\.bias"):
        load_strictly(small_net(), state, "file")
    torch.save(small_net(), tmp_path / "whole.pt")
    with pytest.raises(InputError, match=r"unpickling.*state_dict"):
        read_weights(tmp_path / "whole.pt")


def test_any_cut_of_an_unzipped_checkpoint_is_refused(tmp_path):
    torch.save({"a": torch.ones(1)}, path := tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"a\.pt"):
            read_weights(path)


def test_tied_and_channels_last_weights_round_trip(tmp_path):
    def tied():
        net = nn.Sequential(nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 3))
        net[1].weight = net[0].weight
        return net

    original, ours, theirs = tied(), tied(), tied()
    save_model(original, tmp_path / "theirs.safetensors")
    write_tensors(tmp_path / "ours", original.to(memory_format=torch.channels_last).state_dict())
    load_strictly(ours, read_tensors(tmp_path / "ours"), "")
    load_strictly(theirs, read_weights(tmp_path / "theirs.safetensors"), "")
    assert all(torch.equal(net[1].weight, original[0].weight) for net in (ours, theirs))


@pytest.mark.parametrize("name", ["torchvision:resnet18", "timm:resnet18"])
def test_a_hub_model_is_sized_from_its_checkpoint(name):
    original, pixels = timm.create_model("resnet18", num_classes=5, in_chans=1).eval(), torch.rand(2, 1, 32, 32)
    net, expects = build_hub_model(name, original.state_dict())
    assert torch.allclose(net.eval()(pixels), original(pixels), atol=1e-5)
    assert (expects["channels"], tuple(expects["size"]), expects["mean"][0]) == (1, (224, 224), 0.485)


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("torchvision:mnasnet0_5", lambda: torchvision.models.mnasnet0_5(num_classes=5)),
        ("timm:convnextv2_atto.fcmae", lambda: timm.create_model("convnextv2_atto.fcmae", num_classes=5)),
        ("timm:mobileone_s0", lambda: timm.create_model("mobileone_s0", num_classes=5, in_chans=1)),
    ],
    ids=["versioned", "headless", "branching-stem"],
)
def test_unusual_hub_models_load_their_fine_tuned_weights(name, build):
    original = build().eval()
    net, expects = build_hub_model(name, dict(original.state_dict()))
    pixels = torch.rand(1, expects["channels"], 32, 32)
    assert torch.equal(net.eval()(pixels), original(pixels))


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
@pytest.mark.parametrize(
    ("name", "options", "pattern", "stored"),
    [
        ("densenet121", {}, r"(denselayer\d+\.[a-z]+)(\d)", r"\1.\2"),
        (
            "vit_b_16.IMAGENET1K_SWAG_E2E_V1",
            {"image_size": 384},
            r"mlp\.(\d)",
            lambda m: f"mlp.linear_{int(m[1]) // 3 + 1}",
        ),
    ],
    ids=["densenet", "vit"],
)
def test_torchvisions_own_files_load(name, options, pattern, stored):
    with torch.device("meta"):
        state = torchvision.models.get_model(name.partition(".")[0], **options).state_dict()
        old = {re.sub(pattern, stored, key): value for key, value in state.items()}
        net, expects = build_hub_model(f"torchvision:{name}", old)
    assert old.keys() != state.keys() == net.state_dict().keys()
    assert expects["size"][0] == options.get("image_size", 224)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_an_untrained_googlenet_is_built_like_the_pretrained_one():
    net, _ = build_hub_model("torchvision:googlenet", None, pretrained=False)
    assert (net.transform_input, net.aux_logits) == (True, False)


@pytest.mark.parametrize(("mode", "share"), [("center", 1.15), ("border", 1.0), ("border", 0.9)])
def test_a_model_that_timm_pads_for_gets_timms_pixels(mode, share):
    import timm

    config = {"crop_mode": mode, "crop_pct": share, "interpolation": "bicubic", "mean": (0.5,) * 3, "std": (1,) * 3}
    expects = timm_models._expected(config, (32, 32), nn.Conv2d(3, 1, 1))
    steps = Preprocessing(**{key: value for key, value in expects.items() if value is not None})
    image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (60, 95, 3), np.uint8))
    theirs = timm.data.create_transform((3, 32, 32), **config)(image).permute(1, 2, 0) + 0.5
    assert np.array_equal(steps.pixels(image), (255 * theirs).round())


@pytest.mark.parametrize(("found", "dtype"), [({"avx512_bf16": True}, torch.bfloat16), ({"neon": True}, torch.float32)])
def test_a_cpu_trains_in_bf16_only_where_it_is_native(monkeypatch, found, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found, raising=False)
    assert training_dtype("auto", torch.device("cpu")) == dtype


@pytest.mark.parametrize(("device", "advice"), [("cuda", "finds 1. Lower --nproc-per-node"), ("mps", "--device cpu")])
def test_processes_without_a_device_each_are_refused(monkeypatch, device, advice):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match=advice), process_group(torch.device(device)):
        pass
