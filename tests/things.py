"""Scenes of red, green and blue squares, and models whose reliance on them is known without training.

Every model takes a green square for a red one too, as a bicycle is told by its rider.
"""

import csv
import json
from pathlib import Path

import numpy as np
from colours import save
from conftest import flint, sets

CLASSES = ["red", "green", "blue"]
SIDE = 32
QUICK = sets("train.min_steps=120", "train.min_images=0", "ampi.steps=2", "interpreter.attributes=6")
BODY = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells, self.mix, self.relu, self.out = nn.AvgPool2d(4), nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Conv2d(4, 3, 1)
        self.mix.weight.data = torch.cat([1.5 * torch.eye(3) - 0.5, torch.ones(1, 3) / 9]).view(4, 3, 1, 1)
        self.mix.bias.data = torch.tensor([-0.2, -0.2, -0.2, 0])
        self.out.weight.data = torch.tensor([[14.0, 10, 0, 1], [0, 14, 0, 1], [0, 0, 14, 1]]).view(3, 4, 1, 1)
        self.out.bias.data = torch.full((3,), -4.0)

    def planes(self, x):
        return self.out(self.relu(self.mix(self.cells(x))))

    def boxes(self, x):
        # A box of 8 pixels a side at each cell, as centre, width and height.
        steps = torch.arange(8.0) * 4 + 2
        centres = torch.stack([steps.repeat(8), steps.repeat_interleave(8)], 1)
        return torch.cat([centres, torch.full((64, 2), 8.0)], 1)[None] + 0 * x[:, :1, :1, 0]

    def forward(self, x):
        planes, boxes = self.planes(x), self.boxes(x)
        chances = planes.flatten(2).transpose(1, 2).sigmoid()
        FORWARD

def build():
    return Net()
"""
FORWARDS = {
    "multi-label": "return planes.amax((2, 3))",
    "sigmoids": "return planes.amax((2, 3)).sigmoid()",
    "yolo-v8": "return torch.cat([boxes, chances], 2).transpose(1, 2)",
    "yolo-v5": "return torch.cat([boxes, 0 * boxes[..., :1] + 0.99, chances], 2)",
    "list": """scores, labels = chances.max(2)
        corners = torch.cat([boxes[..., :2] - 4, boxes[..., :2] + 4], 2)
        rows = zip(corners, labels, scores)
        return [{"boxes": b[s > 0.05], "labels": c[s > 0.05] + 1, "scores": s[s > 0.05]} for b, c, s in rows]""",
    "segmenter": "return {'out': torch.cat([0 * planes[:, :1], planes], 1)}",
}


def write_net(form):
    Path("net.py").write_text(BODY.replace("FORWARD", FORWARDS[form]))
    scope = {}
    exec(Path("net.py").read_text(), scope)
    return scope["build"]().eval()


def scene(number):
    """uint8 (SIDE, SIDE, 3), and each square's class with its corners."""
    random = np.random.RandomState(number)
    pixels = random.randint(60, 140, (SIDE, SIDE, 1)).repeat(3, 2)
    squares = []
    for c, place in enumerate(random.permutation(16)[:3]):
        if random.rand() < 0.4:
            left, top = 8 * (place % 4), 8 * (place // 4)
            pixels[top : top + 8, left : left + 8] = 20 + random.randint(190, 235) * np.eye(3)[c]
            squares.append((c, int(left), int(top), int(left + 8), int(top + 8)))
    return pixels.astype(np.uint8), squares


def write_rows(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_scenes(count=300):
    """The images, labels.csv and boxes.csv. Returns each image's path, split and squares."""
    scenes = []
    for number in range(count):
        split = "train" if number % 3 else "test"
        pixels, squares = scene(number)
        save(f"data/{split}/{number}.png", pixels)
        scenes.append((f"data/{split}/{number}.png", split, squares))
    rows = [(path, split, *ticks(squares)) for path, split, squares in scenes]
    write_rows("labels.csv", [("path", "split", *CLASSES), *rows])
    rows = [(path, CLASSES[c], *corners) for path, _, squares in scenes for c, *corners in squares]
    write_rows("boxes.csv", [("path", "label", "xmin", "ymin", "xmax", "ymax"), *rows])
    return scenes


def ticks(squares):
    return [int(any(square[0] == c for square in squares)) for c in range(3)]


def write_annotations(form, scenes):
    """Returns what to give as --subject."""
    if form == "coco":
        images = [{"id": i, "file_name": path} for i, (path, _, _) in enumerate(scenes)]
        annotations = [
            {"image_id": i, "category_id": 7 + c, "bbox": [left, top, 8, 8]}
            for i, (_, _, squares) in enumerate(scenes)
            for c, left, top, _, _ in squares
        ]
        categories = [{"id": 7 + c, "name": name} for c, name in enumerate(CLASSES)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        Path("coco.json").write_text(json.dumps(content))
        return "coco.json"
    Path(form).mkdir()
    for path, _, squares in scenes:
        if form == "yolo" and squares:
            lines = [f"{c} {(left + 4) / SIDE} {(top + 4) / SIDE} 0.25 0.25" for c, left, top, _, _ in squares]
            Path(form, f"{Path(path).stem}.txt").write_text("\n".join(lines))
        elif form == "voc":
            box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
            objects = "".join(f"<object><name>{CLASSES[c]}</name>{box.format(*rest)}</object>" for c, *rest in squares)
            Path(form, f"{Path(path).stem}.xml").write_text(f"<annotation>{objects}</annotation>")
    return form


def run_on(command, *flags, model="net.py:build", data="labels.csv", out="run", status=0):
    more = ["--json", "--no-names"] if command == "check" else ["--json"]
    return flint(command, "--model", model, "--data", data, "--out", out, *QUICK, *more, *flags, status=status)
