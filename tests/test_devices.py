"""Other devices and several processes. Tests marked gpu run with `make test-gpu`."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import flint, sets

from flint_cli.config.recipe_files import load_recipe
from flint_cli.training.feed import Feed
from flint_cli.training.loop import Trainer
from flint_cli.training.objective import Objective
from flint_cli.training.setup import Job, set_up

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PLAIN_NET = """
from torch import nn
def build():
    layers = [nn.Conv2d(1, 4, 3, padding=1), nn.Tanh(), nn.Conv2d(4, 8, 3, 2, 1), nn.Tanh()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 3))
"""
GRADIENTS = """
import sys, torch
from flint_cli.support.distributed import process_group, rank
from flint_cli.training.feed import Feed
from flint_cli.training.tap_cache import TapCache
from flint_cli.training.loop import Trainer
from flint_cli.config.recipe_files import load_recipe
from flint_cli.training.setup import Job, set_up

def gradients(data, posthoc):
    settings = {"data.path": data, "model.name": "plain.py:build", "data.flip": True, "data.shift": 1}
    settings |= {"train.batch_size": 32, "train.precision": "fp32", "loss.entropy.weight": 5}
    setup = set_up(Job(load_recipe([], settings), posthoc, trusted=True), torch.device("cpu"))
    cache = TapCache(setup.model, setup.train, setup.recipe, None) if posthoc else None
    trainer = Trainer(setup.model, Feed(setup.train, setup.recipe, cache), setup.recipe)
    trainer.step(next(trainer.feed.epoch(0)), 0)
    return {(posthoc, name): p.grad for name, p in setup.model.named_parameters() if p.requires_grad}

if __name__ == "__main__":
    with process_group(torch.device("cpu")):
        found = gradients(sys.argv[1], False) | gradients(sys.argv[1], True)
        torch.save(found, f"gradients-{rank()}.pt")
"""


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run([sys.executable, *launch, *map(str, arguments)], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def test_two_processes_give_the_gradients_of_one(shapes):
    Path("plain.py").write_text(PLAIN_NET)
    Path("gradients.py").write_text(GRADIENTS)
    torchrun("gradients.py", shapes)
    scope = {"__name__": "single"}
    exec(GRADIENTS, scope)
    expected = scope["gradients"](shapes, False) | scope["gradients"](shapes, True)
    for rank in (0, 1):
        found = torch.load(f"gradients-{rank}.pt")
        assert found.keys() == expected.keys()
        for key, gradient in expected.items():
            torch.testing.assert_close(
                found[key], gradient, rtol=1e-3, atol=2e-5, msg=lambda text, key=key: f"{key}: {text}"
            )


def test_torchrun_writes_one_run_with_exact_metrics(recipe, shapes):
    result = json.loads(
        torchrun("-m", "flint_cli", "train", "--recipe", recipe, "--data", shapes, "--json", "--device", "cpu")
    )
    assert [str(path) for path in Path("runs").iterdir()] == [result["run"]]
    again = flint("evaluate", "--json", "--device", "cpu").json
    assert (again["images"], again["fidelity"]) == (36, result["fidelity"])
    assert result["accuracy"] > 0.9


@pytest.mark.parametrize("kind", ["maps", "dense"])
def test_a_training_step_neither_mixes_devices_nor_reads_values_back(recipe, shapes, kind):
    # Meta tensors have no values, so a synchronisation fails, as does meeting a CPU tensor.
    settings = {"data.path": shapes, "data.flip": True, "data.shift": 1, "interpreter.kind": kind}
    setup = set_up(Job(load_recipe([str(recipe)], settings), posthoc=False), torch.device("cpu"))
    images, meta = setup.train, torch.device("meta")
    images.device, images.held, images.labels = meta, images.held.to(meta), images.labels.to(meta)
    feed = Feed(images, setup.recipe)
    loss, statistics = Objective(setup.model.to(meta).train(), setup.recipe)(next(feed.epoch(0)), 1.0, 0.1)
    loss.backward()
    assert statistics.is_meta
    assert all(parameter.grad.is_meta for parameter in setup.model.parameters())


def test_the_mirrored_pass_leaves_batch_norm_alone(recipe, shapes):
    setup = set_up(
        Job(load_recipe([str(recipe)], {"data.path": shapes, "data.flip": True}), False), torch.device("cpu")
    )
    trainer = Trainer(setup.model.train(), Feed(setup.train, setup.recipe), setup.recipe)
    trainer.step(next(trainer.feed.epoch(0)), 0)
    norm = setup.model.predictor.net.stage1[0].norm
    assert (norm.training, int(norm.num_batches_tracked)) == (True, 1)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_steps_and_restores(recipe, shapes, precision):
    settings = {"data.path": shapes, "data.flip": True, "train.precision": precision, "train.min_steps": 0}
    setup = set_up(Job(load_recipe([str(recipe)], settings), posthoc=False), torch.device("cpu"))
    trainer, fresh = (Trainer(setup.model, Feed(setup.train, setup.recipe), setup.recipe) for _ in range(2))
    assert len(list(trainer.epochs())) == 3
    assert trainer.history[-1][0] < trainer.history[0][0]
    fresh.restore(trainer.state())
    assert fresh.scaler.get_scale() == trainer.scaler.get_scale()


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
def test_every_command_on_a_gpu(recipe, shapes, precision):
    settings = sets(f"train.precision={precision}", "data.flip=true", "data.shift=1")
    result = flint("train", "--recipe", recipe, "--data", shapes, *settings, "--device", "cuda", "--json").json
    assert result["fidelity"] > 0.9
    for command in ("relevance", "mas", "ampi", "evaluate", "audit", "report"):
        flint(command, "--device", "cuda")
    image = shapes / "test/ring/000.png"
    gpu, cpu = (flint("explain", image, "--maps", "--json", "--device", name).json for name in ("cuda", "cpu"))
    assert gpu["attributes"][0]["activation"] == pytest.approx(cpu["attributes"][0]["activation"], rel=1e-2)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("setting", ["train.cache_mb=64", "train.cache_mb=0", "data.memory_mb=0"])
def test_posthoc_on_a_gpu(trained, shapes, setting):
    result = flint("posthoc", "--model", trained, "--data", shapes, *sets(setting), "--device", "cuda", "--json").json
    assert result["fidelity"] > 0.9
