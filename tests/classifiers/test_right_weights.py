"""The weights that the user's own library would load are the ones that are audited."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from colours import fit, manifest, on_run, photo, write_model, write_photos
from conftest import sets
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

from flint_cli.classifiers.checkpoints import read_weights
from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe_files import load_recipe
from flint_cli.data.images import Preprocessing
from flint_cli.features.fit.classifier import load_classifier, resolve_preprocessing
from flint_cli.support.errors import InputError

RAW = {"body.weight": torch.zeros(2, 2), "norm.running_mean": torch.zeros(2), "head.bias": torch.zeros(2)}
AVERAGE = {key: value + 1 for key, value in RAW.items()}


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def loaded(**settings):
    return load_classifier(load_recipe([], {f"model.{key}": value for key, value in settings.items()}), trusted=True)


@pytest.mark.parametrize(
    ("content", "is_timm", "usual"),
    [
        ({"state_dict": RAW, "state_dict_ema": AVERAGE}, False, "averaged"),
        ({"model": RAW, "model_ema": under("module.", AVERAGE) | {"n_averaged": torch.tensor(3)}}, False, "raw"),
        ({"model": RAW, "model_ema": AVERAGE}, True, "averaged"),
        ({"state_dict": RAW, "callbacks": {"EMA": {"weights": AVERAGE, "decay": 0.9}}}, False, "raw"),
        ({"state_dict": under("model.", RAW) | under("model_ema.module.", AVERAGE)}, False, "raw"),
        (RAW | {f"ema_{key.replace('.', '_')}": value for key, value in AVERAGE.items()}, False, "raw"),
        ({"model": RAW, "ema": {"shadow_params": [AVERAGE["body.weight"], AVERAGE["head.bias"]]}}, False, "raw"),
        (RAW | {f"{key}_ema": value for key, value in AVERAGE.items()}, False, "raw"),
        (RAW | {f"model_ema.{key.replace('.', '')}": value for key, value in AVERAGE.items()}, False, "raw"),
        (under("student.", RAW) | under("teacher.", AVERAGE) | {"ema.decay": torch.tensor(0.9)}, False, "raw"),
        (under("online_model.", RAW) | under("ema_model.", AVERAGE), False, "raw"),
    ],
)
def test_averaged_weights_are_named_and_can_be_chosen(caplog, content, is_timm, usual):
    torch.save(content, "last.pt")

    def taken(wanted):
        state = read_weights(Path("last.pt"), wanted, is_timm)
        assert len(state) == 3
        return "averaged" if list(state.values())[-1].all() else "raw"

    assert taken(None) == usual
    assert f"Took the {usual} ones" in caplog.text
    assert f"model.weight_set={({'raw', 'averaged'} - {usual}).pop()}" in caplog.text
    assert [taken("raw"), taken("averaged")] == ["raw", "averaged"]
    with pytest.raises(InputError, match="no set of weights 'best'"):
        taken("best")


def test_copies_under_any_other_name_are_left_out_or_chosen():
    good = write_model().state_dict()
    bad = {key: -value for key, value in good.items()}
    torch.save(good | under("slow.", bad), "beside.pt")
    torch.save(under("online.", bad) | under("target.", good), "both.pt")
    with pytest.raises(InputError, match="weight_set=online or target"):
        loaded(name="net.py:build", weights="both.pt")
    for settings in ({"weights": "beside.pt"}, {"weights": "both.pt", "weight_set": "target"}):
        assert torch.equal(loaded(name="net.py:build", **settings).net.out.weight, good["out.weight"])


def test_a_layer_called_ema_and_an_optimiser_are_no_other_weights(caplog):
    state = RAW | {"ema.conv.weight": torch.ones(2, 2)}
    torch.save({"model": state, "optimizer": {"state": {0: {"exp_avg": torch.ones(2, 2)}}}}, "last.pt")
    assert list(read_weights(Path("last.pt"))) == list(state)
    assert caplog.text == ""


def test_other_weights_that_do_well_are_not_mistaken_for_other_preprocessing():
    good = write_model().state_dict()
    write_photos()
    torch.save({"model": good | {"out.bias": torch.tensor([0, 0, -20.0])}, "ema": good}, "last.pt")
    assert fit("--weights", "last.pt").json["accuracy"] == pytest.approx(2 / 3)
    assert fit("--weights", "last.pt", *sets("model.weight_set=averaged"), out="other").json["accuracy"] == 1


def test_an_adapter_that_cannot_be_applied_stops_the_load():
    torch.save({"model": RAW, "lora": {"body.lora_A": torch.ones(1, 2)}}, "nested.pt")
    Path("tuned").mkdir()
    torch.save(RAW, "tuned/base.pt")
    Path("tuned/adapter_config.json").write_text("{}")
    for path in (Path("nested.pt"), Path("tuned/base.pt")):
        with pytest.raises(InputError, match="adapter"):
            read_weights(path)
        assert list(read_weights(path, "base")) == list(RAW)


def tiny_vit(folder, labels=3):
    transformers = pytest.importorskip("transformers")
    shape = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=20, patch_size=4, num_labels=labels, initializer_range=0.5, **shape)
    net = transformers.ViTForImageClassification(config).eval()
    net.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 20, "width": 20}).save_pretrained(folder)
    return net


@pytest.mark.parametrize("folder", ["base", "adapter"])
def test_an_adapter_is_applied_as_peft_applies_it(folder):
    peft = pytest.importorskip("peft")
    net = tiny_vit("base")
    net.name_or_path = str(Path("base").resolve())
    pixels = torch.rand(2, 3, 20, 20)
    plain = net(pixels).logits
    layers = [name for name, layer in net.named_modules() if isinstance(layer, nn.Linear)][:2]
    settings = peft.LoraConfig(r=2, target_modules=layers, modules_to_save=["classifier"], init_lora_weights=False)
    adapted = peft.get_peft_model(net, settings).eval()
    adapted.save_pretrained(folder)
    expected = adapted(pixel_values=pixels).logits
    assert not torch.allclose(plain, expected, atol=1e-2)
    assert torch.allclose(loaded(name=folder).net.eval()(pixels).logits, expected, atol=1e-4)
    assert torch.allclose(loaded(name=folder, weight_set="base").net.eval()(pixels).logits, plain, atol=1e-4)


def test_a_transformers_models_own_file_loads_whatever_its_keys_are_called():
    net = tiny_vit("own")
    pixels = torch.rand(2, 3, 20, 20)
    found = loaded(name="own", weights="own/model.safetensors").net.eval()
    assert torch.equal(found(pixels).logits, net(pixels).logits)


def test_buffers_that_transformers_no_longer_saves_are_passed_over():
    transformers = pytest.importorskip("transformers")
    shape = {"image_size": 24, "patch_size": 2, "embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 3}
    net = transformers.SwinForImageClassification(transformers.SwinConfig(**shape)).eval()
    net.save_pretrained("own")
    old = {"swin.encoder.layers.0.blocks.0.attention.self.relative_position_index": torch.zeros(9, 9).long()}
    save_file(load_file("own/model.safetensors") | old, "old.safetensors")
    pixels = torch.rand(2, 3, 24, 24)
    assert torch.equal(loaded(name="own", weights="old.safetensors").net.eval()(pixels).logits, net(pixels).logits)


def test_a_run_made_before_transformers_renamed_its_layers_opens():
    """transformers 4 called the layers what its files still call them."""
    pytest.importorskip("transformers", "5")
    tiny_vit("own")
    write_photos()
    fit(*sets("data.search=false"), "--layers", "vit.layers.0,vit.layers.1", model="own")
    before = on_run("explain", "data/test/lime/61.png", "--no-pictures").json
    state = {key: value for key, value in load_file("run/model.safetensors").items() if ".net." not in key}
    save_file(state | under("predictor.net.", load_file("own/model.safetensors")), "run/model.safetensors")
    old = manifest()
    for tap in old["taps"]:
        tap["name"] = tap["name"].replace("vit.layers.", "vit.encoder.layer.")
    assert any("encoder.layer" in tap["name"] for tap in old["taps"])
    Path("run/run.json").write_text(json.dumps(old))
    assert on_run("explain", "data/test/lime/61.png", "--no-pictures").json == before


@pytest.mark.parametrize("size", [(37, 50), (51, 37), (40, 47), (64, 99)])
@pytest.mark.parametrize("kind", ["ConvNextImageProcessor", "BitImageProcessor"])
def test_a_transformers_model_gets_its_processors_crop(kind, size):
    transformers = pytest.importorskip("transformers")
    tiny_vit("own")
    options = {"crop_pct": 0.8} if kind.startswith("Conv") else {"crop_size": {"height": 20, "width": 20}}
    processor = getattr(transformers, kind)(size={"shortest_edge": 20 if kind.startswith("Conv") else 23}, **options)
    processor.save_pretrained("own")
    steps = resolve_preprocessing(load_recipe([]).data, loaded(name="own"), {})
    image = Image.fromarray(photo(0, 0, size))
    ours = (steps.pixels(image) / 255 - steps.mean) / steps.std
    theirs = processor(images=image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    assert np.abs((ours - theirs) * steps.std).max() < 2.5 / 255


@pytest.mark.parametrize(
    "head",
    [
        lambda: nn.Sequential(nn.Sequential(nn.Linear(512, 8), nn.ReLU()), nn.Linear(8, 3)),
        lambda: nn.Sequential(nn.Dropout(), nn.Sequential(nn.Linear(512, 8), nn.ReLU(), nn.Linear(8, 3))),
        lambda: nn.Sequential(nn.Linear(512, 8), nn.Sequential(nn.BatchNorm1d(8), nn.ReLU()), nn.Linear(8, 3)),
    ],
)
def test_a_head_whose_sequential_holds_another_is_rebuilt(head):
    from torchvision.models import resnet18

    net = resnet18()
    net.fc = head()
    for buffer in net.fc.buffers():
        buffer += 1
    save_file(net.eval().state_dict(), "tuned.safetensors")
    pixels = torch.rand(2, 3, 32, 32)
    found = loaded(name="torchvision:resnet18", weights="tuned.safetensors").net.eval()
    assert torch.allclose(found(pixels), net(pixels))


def test_a_heads_activation_is_tested_on_the_images():
    """Every hidden value is negative, so that ReLU leaves nothing of the class."""
    from torchvision.models import resnet18

    write_photos()
    net = resnet18().eval()
    net.fc = nn.Identity()
    pixels = torch.tensor(np.stack([photo(number % 3, number) for number in range(60)])).permute(0, 3, 1, 2) / 255
    features = net(pixels).detach()
    centres = torch.stack([features[c::3].mean(0) for c in range(3)])
    weight = torch.linalg.pinv(centres).T
    net.fc = nn.Sequential(nn.Linear(512, 3), nn.Tanh(), nn.Linear(3, 3))
    net.fc[0].load_state_dict({"weight": weight, "bias": torch.full((3,), -1.5)})
    net.fc[2].load_state_dict({"weight": 9 * (torch.eye(3) - 1 / 3), "bias": torch.zeros(3)})
    torch.save(net.state_dict(), "tuned.pt")
    flags = ["--weights", "tuned.pt", *sets("data.size=20", "data.resize=squash", "data.mean=0", "data.std=1")]
    assert fit(*flags, model="torchvision:resnet18").json["accuracy"] > 0.9
    assert list(manifest()["found"]) == ["model.head_activation"]
    unlabelled = fit(*flags, model="torchvision:resnet18", data="data/train/lime", out="other", status=2)
    assert "without labels it cannot be tested" in unlabelled.err


def test_a_model_that_divides_in_place_has_the_gradients_of_one_that_does_not():
    gradients = []
    for division in ("div", "div_"):
        net = write_model(f"(scores := self.scores(x)).{division}(scores.norm(dim=1, keepdim=True))")
        predictor = Predictor(net, Preprocessing((4, 4), 3), channels_last=False)
        predictor.logits(torch.linspace(0, 1, 96).view(2, 3, 4, 4))[:, 0].sum().backward()
        gradients.append(net.mix.weight.grad)
    assert gradients[0].abs().sum() > 0
    assert torch.allclose(*gradients)
