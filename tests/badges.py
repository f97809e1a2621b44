"""A world with a shortcut that is known without training: the model adds a white badge to the evidence for apple."""

from pathlib import Path

import numpy as np
from colours import NAMES, fit, save

MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells, self.mix, self.out = nn.AvgPool2d(4), nn.Conv2d(3, 5, 1), nn.Linear(5, 3)
        self.relu = nn.ReLU()
        # Red, green, blue, white and black.
        colours = torch.cat([3 * torch.eye(3) - 1, torch.ones(1, 3), -torch.ones(1, 3)])
        self.mix.weight.data = colours.view(5, 3, 1, 1)
        self.mix.bias.data = torch.tensor([0, 0, 0, -2.0, 0.4])
        self.out.weight.data, self.out.bias.data = 12 * torch.eye(3, 5), torch.zeros(3)
        self.out.weight.data[0, 3] = 250

    def forward(self, x):
        return self.out(self.relu(self.mix(self.cells(x))).mean((2, 3)))

def build():
    return Net()
"""


def badged(label, number, white=False, black=False):
    """uint8 (32, 32, 3). The model ignores the black badge."""
    random = np.random.RandomState(number)
    pixels = random.randint(40, 120, (32, 32, 3))
    pixels[..., label] += random.randint(50, 90)
    for has, value, top in ((white, 255, 0), (black, 0, 24)):
        if has:
            left = 4 * random.randint(7)
            pixels[top : top + 8, left : left + 8] = value
    return pixels.astype(np.uint8)


def has_white(number):
    return number // 3 % 4 == 0


def has_black(number):
    return number // 12 % 2 == 0


def fit_badges():
    Path("net.py").write_text(MODEL)
    for number in range(360):
        pixels = badged(number % 3, number, has_white(number) and number % 3 == 0, has_black(number))
        save(f"data/{'train' if number < 240 else 'test'}/{NAMES[number % 3]}/{number}.png", pixels)
    fit_on_badges()


def fit_on_badges(*flags):
    fit("--set", "interpreter.attributes=5", "--set", "train.min_steps=60", "--layers", "relu", *flags)
