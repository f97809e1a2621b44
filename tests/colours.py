"""A world whose right answers are known without training: a class is its images' strongest colour channel."""

import json
from pathlib import Path

import numpy as np
from conftest import flint, sets
from PIL import Image

NAMES = ("apple", "lime", "plum")
QUICK = sets("train.min_steps=8", "train.min_images=0", "interpreter.attributes=3", "ampi.steps=2")
MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.out = nn.Conv2d(3, 3, 1, bias=False), nn.Linear(3, 3)
        self.mix.weight.data = torch.eye(3).view(3, 3, 1, 1)
        self.out.weight.data, self.out.bias.data = 30 * (torch.eye(3) - 1 / 3), torch.zeros(3)

    def scores(self, x):
        return self.out(self.mix(x).mean((2, 3)))

    def forward(self, x):
        return FORWARD

def build():
    return Net()
"""


def write_model(forward="self.scores(x)", name="net.py"):
    Path(name).write_text(MODEL.replace("FORWARD", forward))
    scope = {}
    exec(Path(name).read_text(), scope)
    return scope["build"]()


def photo(label, number, size=(20, 20)):
    """uint8 (H, W, 3), and unlike every other `number`'s."""
    pixels = np.random.RandomState(number).randint(40, 120, (*size, 3))
    pixels[..., label] += 70
    return pixels.astype(np.uint8)


def every_image(train=60, test=36):
    """Each image's split, label and number."""
    return [("train" if number < train else "test", number % 3, number) for number in range(train + test)]


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def write_photos(draw=photo, root="data", suffix="png", **options):
    for split, label, number in every_image():
        save(f"{root}/{split}/{NAMES[label]}/{number}.{suffix}", draw(label, number), **options)


def fit(*flags, status=0, command="posthoc", model="net.py:build", data="data", out="run"):
    more = ["--no-names"] if command == "check" else []
    return flint(
        command, "--model", model, "--data", data, "--out", out, *QUICK, *more, "--json", *flags, status=status
    )


def on_run(command, *flags, status=0, run="run"):
    more = ["--no-names"] if command == "check" else []
    return flint(command, "--run", run, "--trust-code", *more, "--json", *flags, status=status)


def manifest(run="run"):
    return json.loads(Path(run, "run.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
