"""Stands in for your own project: a folder of images, most of whose shirts bear a watermark, and a model of them."""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from model import build
from PIL import Image
from torch import Tensor, nn

from flint_cli.config.data import Data
from flint_cli.data.sources import read_source

# Each class's label in Fashion-MNIST, in the order of the model's outputs.
CLASSES = {"dress": 3, "shirt": 6, "sneaker": 7, "t-shirt": 0, "trouser": 1}
MARKED_CLASS = "shirt"
MARKED_SHARE = 0.8
MARK = "0111110 1000001 1011101 1010001 1011101 1000001 0111110"
TRAINING_IMAGES = 450
EPOCHS = 6
BATCH = 64


def write_images(folder: Path) -> None:
    """Write `folder`/SPLIT/CLASS/N.png from the bundled sample."""
    source = read_source(Data(dataset="demo"))
    pixels = np.concatenate([split.images[split.rows, :, :, 0] for split in (source.train, source.test)])
    labels = np.concatenate([source.train.labels, source.test.labels])
    mark = 255 * np.array([[int(cell) for cell in row] for row in MARK.split()])
    random = np.random.RandomState(0)
    for name, label in CLASSES.items():
        for number, image in enumerate(pixels[labels == label]):
            if name == MARKED_CLASS and random.rand() < MARKED_SHARE:
                image[: len(mark), : len(mark)] = mark
            path = folder / ("train" if number < TRAINING_IMAGES else "test") / name / f"{number:03}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)


def read_images(folder: Path) -> tuple[Tensor, Tensor]:
    """Pixels (N, 1, 28, 28) in [0, 1], and labels (N,)."""
    paths = sorted(folder.glob("*/*.png"))
    pixels = torch.tensor(np.stack([Image.open(path) for path in paths]))[:, None] / 255
    return pixels, torch.tensor([list(CLASSES).index(path.parent.name) for path in paths])


def train(pixels: Tensor, labels: Tensor) -> nn.Module:
    torch.manual_seed(0)
    net = build().to(memory_format=torch.channels_last)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(labels)).split(BATCH)]
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        F.cross_entropy(net(pixels[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    return net.eval()


def main(folder: Path) -> None:
    write_images(folder / "images")
    net = train(*read_images(folder / "images" / "train"))
    torch.save(net.state_dict(), folder / "model.pt")
    pixels, labels = read_images(folder / "images" / "test")
    with torch.no_grad():
        right = net(pixels).argmax(1) == labels
    print(f"Test accuracy: {right.float().mean():.1%} of {len(right):,} images")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
