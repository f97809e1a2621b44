"""The guides' commands, as they stand there."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from colours import fit, write_model, write_photos
from conftest import flint
from test_onnx import export
from things import QUICK, write_annotations, write_net, write_scenes

GUIDE = Path(__file__).parents[2] / "docs" / "models.md"


def follow(heading):
    block = re.search(rf"## {heading}\n.*?```sh\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.S)[1]
    commands = [shlex.split(line)[1:] for line in block.splitlines()]
    more = {"check": [*QUICK, "--no-names"]}
    return [flint(*words, *more.get(words[0], []), "--json").json for words in commands]


@pytest.fixture(autouse=True)
def trusting(isolated, monkeypatch):
    monkeypatch.setenv("FLINT_TRUST_CODE", "1")


def test_multi_label():
    write_net("multi-label")
    write_scenes(150)
    assert follow("Multi-label models")[0]["gates"][0]["met"]


def test_detectors():
    write_net("yolo-v8")
    write_annotations("coco", write_scenes(150))
    checked, explained = follow("Detectors and segmenters")
    assert (checked["task"], explained["predicted"]) == ("detection", "red")


def test_onnx():
    write_photos()
    export(write_model(), torch.rand(2, 3, 20, 20))
    fit(out="runs/original")
    assert follow("ONNX")[1]["accuracy_change"] == 0
