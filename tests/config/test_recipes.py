from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import flint, sets
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from flint_cli.config.recipe import Recipe
from flint_cli.config.recipe_files import bundled_recipes, load_recipe, parse_overrides, settings_of, validate
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.loop import Trainer
from flint_cli.features.fit.setup import set_up
from flint_cli.support.errors import InputError
from flint_cli.support.yaml_text import dump_yaml, parse_yaml

seeded = settings(derandomize=True, deadline=None, max_examples=150)


def loaded(text, *assignments):
    Path("mine.yaml").write_bytes(text.encode())
    return load_recipe(["mine.yaml"], parse_overrides(assignments))


def test_every_recipe_is_bundled():
    paper = {f"paper/{name}" for name in ("mnist", "fashion-mnist", "quickdraw", "cifar10")}
    plain = {"demo", "mnist", "fashion-mnist", "fashion-mnist-fast", "quickdraw", "cifar10", "cifar10-resnet18"}
    assert set(bundled_recipes()) == paper | plain | {"posthoc", "folder", "imagenette"}
    assert len(flint("recipes", "--json").json["recipes"]) == 14


@pytest.mark.parametrize("name", bundled_recipes())
def test_every_recipe_takes_a_training_step(name, tmp_path, monkeypatch):
    import timm
    import torchvision

    # Untrained stand-ins for the hubs' weights, so that nothing downloads.
    create, get = timm.create_model, torchvision.models.get_model
    monkeypatch.setattr(timm, "create_model", lambda model, **_: create(model))
    monkeypatch.setattr(torchvision.models, "get_model", lambda model, **_: get(model))
    shape = (28, 28) if "mnist" in name or "quickdraw" in name else (32, 32, 3)
    for label in ("church", "tench"):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(3):
            Image.fromarray(np.random.randint(256, size=shape, dtype=np.uint8)).save(f"data/{label}/{number}.png")
    posthoc = name in ("posthoc", "imagenette")
    overrides = {"data.path": "data"} | ({"model.name": "timm:resnet18", "data.size": 64} if name == "posthoc" else {})
    overrides |= {"model.class_map": {"church": 1, "tench": 0}} if name == "posthoc" else {}
    setup = set_up(Job(load_recipe([f"{name}.yaml"], overrides), posthoc), torch.device("cpu"))
    trainer = Trainer(setup.model.train(), Feed(setup.train, setup.recipe), setup.recipe)
    before = setup.model.head.clone()
    statistics = trainer.step(next(trainer.feed.epoch(0)), step=setup.recipe.train.epochs * trainer.feed.steps - 1)
    assert statistics.isfinite().all()
    assert not torch.equal(before, setup.model.head)


def test_values_as_people_type_them():
    recipe = loaded(
        "\ufefftrain:\r\n  lr: 1e-4\r\n  muon: no\r\ndata:\r\n  classes: [no, on, 010]\r\n  size: 32x48\r\nloss:\r\n"
    )
    assert (recipe.train.lr, recipe.train.muon) == (1e-4, False)
    assert (recipe.data.classes, recipe.data.size) == (["no", "on", "010"], (32, 48))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("train: {epoch: 3}", "Did you mean 'train.epochs'"),
        ("epochs: 3", "Did you mean 'train.epochs'"),
        ("train: {epochs: 0, lr: fast}", "(?s)train.epochs.*train.lr.*'fast'"),
        ("train: {lr: nan}", "finite"),
        ("data: {classes: [a, a]}", "'a' is listed twice"),
        ("data: {channels: 1, mean: [1, 2, 3]}", "one per channel"),
        ("interpreter: {attributes: 5000}", "4096"),
        ("train:\n\tepochs: 3", "line 2"),
        ("seed:3", "key: value"),
        ("extends: cifar", "Did you mean 'cifar10'"),
        ("a: &a [1]\nb: [" + "*a, " * 30 + "]", "aliases"),
        pytest.param("#" * 1_000_001, "limit", id="huge"),
        pytest.param("a: " + "[" * 5000, "mine.yaml", id="deep"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        loaded(text)


def test_layers_of_settings():
    recipe = loaded("extends: cifar10\ntrain: {lr: 0.5}", "train.epochs=2", "interpreter.layouts.a.0=tokens")
    assert (recipe.interpreter.attributes, recipe.train.lr, recipe.train.epochs) == (36, 0.5, 2)
    assert recipe.interpreter.layouts == {"a.0": "tokens"}


def test_a_file_may_extend_the_bundled_recipe_of_its_name_but_not_go_in_circles():
    Path("mnist.yaml").write_text("extends: mnist.yaml\nseed: 7")
    assert load_recipe(["mnist.yaml"]).data.dataset == "mnist"
    Path("other.yaml").write_text("extends: mine.yaml")
    with pytest.raises(InputError, match="circle"):
        loaded("extends: other.yaml")


def test_paths_are_relative_to_the_recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/r.yaml").write_text("data: {path: ../photos}\nmodel: {name: 'net.py:build', weights: ~/w.pt}")
    recipe = load_recipe(["sub/r.yaml"])
    assert recipe.data.path == str(tmp_path / "photos")
    assert (recipe.model.name, recipe.model.weights) == (f"{tmp_path}/sub/net.py:build", f"{tmp_path}/home/w.pt")


def test_a_bad_recipe_is_refused_before_any_data_or_folder():
    outcome = flint("train", "--recipe", "mnist", *sets("train.epochs=many"), status=2)
    assert "train.epochs" in outcome.err
    assert not list(Path().iterdir())


@seeded
@given(st.lists(st.text(min_size=1), min_size=1, unique=True), st.floats(1e-12, 1e12), st.text())
def test_a_stored_recipe_reads_back_the_same(classes, rate, description):
    recipe = validate({"data": {"classes": classes}, "train": {"lr": rate}, "description": description}, "")
    assert validate(parse_yaml(dump_yaml(recipe.model_dump(mode="json")), ""), "") == recipe


@seeded
@given(st.sampled_from([key for key, _ in settings_of()]), st.text("01-.,:[]{}x~&*!' \n", max_size=8))
def test_any_value_gives_a_recipe_or_an_input_error(key, value):
    try:
        assert isinstance(load_recipe(["demo"], parse_overrides([f"{key}={value}"])), Recipe)
    except InputError as error:
        assert key.split(".")[0] in str(error)
