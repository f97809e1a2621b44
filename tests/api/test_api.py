import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
from conftest import CLASSES, flint, write_shapes
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

import flint_cli
from flint_cli.cli.app import app

QUICK = {"train.min_steps": 60, "train.lr": 0.02, "train.min_images": 0, "ampi.steps": 1}


class Denormalise(nn.Module):
    def forward(self, x):
        return x * 0.3 + 0.2


def test_every_command_has_a_function_that_dir_shows():
    commands = typer.main.get_command(app).commands
    wanted = {*commands, *(f"survey_{name}" for name in commands["survey"].commands)} - {"survey", "data"}
    wanted.add("check_data")  # flint_cli.data is a package.
    assert wanted | {"fit", "open_run", "Run", "InputError"} <= set(dir(flint_cli))
    assert all(callable(getattr(flint_cli, name)) for name in wanted)
    assert (Path(flint_cli.__file__).parent / "py.typed").exists()


def test_released_results_still_index_iterate_and_dump(run, shapes):
    opened = flint_cli.open_run(run)
    image = shapes / "test/ring/000.png"
    records = flint_cli.explain(opened, [image, "missing.png"], maps=True)
    measures = flint_cli.evaluate(opened)
    assert isinstance(opened, flint_cli.Run)
    assert (
        json.loads(json.dumps(records))
        == flint("explain", image, "missing.png", "--run", run, "--maps", "--json", status=1).lines
    )
    assert json.loads(json.dumps(measures)) == flint("evaluate", "--run", run, "--json").json
    assert measures["fidelity"] == measures.measures.fidelity == opened.metrics["fidelity"]
    assert pickle.loads(pickle.dumps(measures)) == copy.deepcopy(measures) == dict(measures.items())
    first = records[0].attributes[0]
    assert float(records[0].maps[first.attribute].mean()) == pytest.approx(first.activation, rel=1e-5)


@pytest.mark.parametrize("command", ["relevance", "mas", "ampi", "audit", "tree"])
def test_a_result_writes_nothing_until_saved_and_then_what_the_command_does(run, command):
    before = set(run.rglob("*"))
    result = getattr(flint_cli, command)(flint_cli.open_run(run))
    assert result._repr_png_().startswith(b"\x89PNG")
    assert len({tuple(row) for row in result.rows()}) == 1
    assert set(run.rglob("*")) == before
    saved = result.save("out")
    files = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert saved == flint(command, "--run", run, "--out", "out", "--json").json
    assert files == {path: path.read_bytes() for path in Path("out").iterdir()}
    assert json.loads(json.dumps(result.to_dict())).keys() <= saved.keys()


@pytest.mark.parametrize("batched", [False, True])
def test_fit_and_explain_take_the_models_own_tensors(own_model, shapes, batched):
    net = nn.Sequential(Denormalise(), own_model[2])
    steps = transforms.Compose([transforms.Grayscale(), transforms.ToTensor(), transforms.Normalize(0.2, 0.3)])
    photos = datasets.ImageFolder(shapes / "train", steps)
    data = DataLoader(photos, 7, shuffle=True) if batched else Subset(photos, range(len(photos)))
    run = flint_cli.fit(net, data, settings=QUICK)
    assert run.classes == CLASSES
    assert (run.preprocessing.mean[0], run.preprocessing.std[0]) == pytest.approx((0.2, 0.3), abs=1e-5)
    assert flint_cli.evaluate(run)["fidelity"] == run.metrics["fidelity"] > 0.8
    assert flint_cli.mas(run, classes="dot").rows()[0]["image"].startswith("tensor#")
    inputs = 1.5 * torch.stack([photos[index][0] for index in (0, 50, 100)])
    expected = net(inputs).softmax(1).amax(1).tolist()
    for given in (inputs, inputs.numpy(), list(inputs)):
        assert [result.probability for result in flint_cli.explain(run, given)] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(flint_cli.InputError, match="in memory"):
        flint_cli.evaluate(flint_cli.open_run(run.path, model=net))
    others = datasets.ImageFolder(shapes / "test", steps)
    assert flint_cli.evaluate(flint_cli.open_run(run.path, model=net), others)["images"] == 36


def test_bytes_are_images_in_any_order_of_axes(trained, shapes):
    run = flint_cli.open_run(trained)
    path = shapes / "test/ring/000.png"
    grey = np.array(Image.open(path))
    inputs = [path, grey, np.dstack([grey] * 3), torch.from_numpy(grey)[None]]
    results = flint_cli.explain(run, inputs, pictures=False)
    assert [result.probability for result in results] == pytest.approx([results[0].probability] * 4, abs=1e-6)
    with pytest.raises(flint_cli.InputError, match=r"\[1, 16, 16\]"):
        flint_cli.explain(run, torch.rand(16, 16, 3))


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ((torch.rand(9, 16, 16, 5),), "channels, height, width"),
        ((torch.zeros(9, 1, 16, 16, dtype=torch.uint8),), "floats"),
        ((torch.rand(9, 1, 16, 16), torch.eye(9)), "one class number"),
        ((torch.rand(0, 1, 16, 16),), "none"),
    ],
)
def test_tensors_that_are_no_models_input_are_named(own_model, tensors, cause):
    with pytest.raises(flint_cli.InputError, match=cause):
        flint_cli.fit(own_model[2], TensorDataset(*tensors))


def test_train_from_python_gives_the_commands_run(trained, recipe, shapes):
    run = flint_cli.train(recipe, shapes, device="cpu")
    assert (run.path / "model.safetensors").read_bytes() == (trained / "model.safetensors").read_bytes()
    assert (run.path / "training.png").exists()


def test_train_skips_bad_images_as_the_command_does(recipe, tmp_path):
    data = write_shapes(tmp_path / "data", 11)
    (data / "dot/003.png").write_text("not an image")
    settings = {"train.min_steps": 0, "train.epochs": 1}
    with pytest.raises(flint_cli.InputError, match=r"003\.png"):
        flint_cli.train(recipe, data, settings=settings)
    assert flint_cli.train(recipe, data, settings=settings, skip_bad=True).classes == CLASSES


def test_naming_one_model_file_does_not_trust_the_code_of_another_model(own_model, shapes):
    model, weights, _ = own_model
    earlier = flint_cli.fit(model, shapes, weights=weights, settings={"train.min_steps": 1, "train.min_images": 0})
    with pytest.raises(flint_cli.InputError, match="trust"):
        flint_cli.layers(model, settings={"model.name": str(earlier.path)})


def test_a_check_without_data_is_refused(own_model):
    with pytest.raises(flint_cli.InputError, match="no data"):
        flint_cli.check(own_model[2], namer=None)
