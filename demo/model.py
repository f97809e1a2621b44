"""An ordinary classifier of 28 px grey images. It knows nothing of flint."""

from collections import OrderedDict

from torch import nn

CLASSES = 5


def stage(inputs: int, outputs: int, pool: bool) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


def build() -> nn.Module:
    layers = OrderedDict(
        stage1=stage(1, 16, pool=True),
        stage2=stage(16, 32, pool=False),
        stage3=stage(32, 48, pool=True),
        pool=nn.AdaptiveMaxPool2d(1),
        flatten=nn.Flatten(),
        output=nn.Linear(48, CLASSES),
    )
    return nn.Sequential(layers)
