"""Whether `explain` finds the training images that caused a mistake: python benchmarks/tracing.py [SEED]

A fault is planted in five classes of the bundled Fashion-MNIST sample, and a small network learns it.
"""

import sys

import torch
import torch.nn.functional as F
from common import OUTPUT, print_heading, print_row
from torch import nn
from torch.utils.data import TensorDataset

import flint_cli
from flint_cli.config.data import Data
from flint_cli.data.sources import read_source

CLASSES = [0, 1, 3, 7, 8]
TRAINING = 1000
MOST_MISTAKES = 60
FIRST = 5


def clean_images():
    """Pixels (N, 1, 28, 28) and labels (N,), shuffled."""
    samples = read_source(Data(dataset="demo")).train
    pixels = torch.tensor(samples.images[samples.rows]).permute(0, 3, 1, 2) / 255
    rows, labels = (torch.tensor(samples.labels)[:, None] == torch.tensor(CLASSES)).nonzero().T
    order = torch.randperm(len(rows))
    return pixels[rows[order]], labels[order]


def trained(pixels, labels, epochs=20):
    def stage(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())

    torch.manual_seed(0)
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    net = nn.Sequential(stage(1, 16), stage(16, 32), stage(32, 96), pool, nn.Linear(96, len(CLASSES)))
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(labels)).split(50)]
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        F.cross_entropy(net(pixels[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    return net.eval().requires_grad_(False)


def marked(pixels):
    pixels = pixels.clone()
    pixels[..., 1:8:2, 1:8] = 1
    return pixels


def mark(pixels, labels):
    """Each fault gives the training pixels and labels, and which images (N,) it changed. Here, 3% move to class 0."""
    chosen = torch.rand(len(labels)) < 0.03
    return marked(pixels).where(chosen.view(-1, 1, 1, 1), pixels), labels.where(~chosen, 0), chosen


def one_style(pixels, labels):
    """In each class, the ten images most like one of them get the next label."""
    chosen = torch.zeros(len(labels), dtype=torch.bool)
    for label in range(len(CLASSES)):
        rows = (labels == label).nonzero()[:, 0]
        chosen[rows[(pixels[rows] - pixels[rows[0]]).square().sum((1, 2, 3)).argsort()[:10]]] = True
    return pixels, (labels + chosen) % len(CLASSES), chosen


def scattered(pixels, labels):
    """5% of the images get another label at random."""
    chosen = torch.rand(len(labels)) < 0.05
    return pixels, (labels + chosen * torch.randint(1, len(CLASSES), labels.shape)) % len(CLASSES), chosen


def measure(fault, pixels, labels, twin, seed):
    """A mistake is the fault's if a `twin` trained without it is right. Its culprits were given the mistaken label."""
    torch.manual_seed(seed)
    train, given, is_changed = fault(pixels[:TRAINING], labels[:TRAINING])
    test, truth = marked(pixels[TRAINING:]) if fault is mark else pixels[TRAINING:], labels[TRAINING:]
    net = trained(train, given)
    answers = net(test).argmax(1)
    mistakes = ((answers != truth) & (twin(test).argmax(1) == truth)).nonzero()[:MOST_MISTAKES, 0]
    folder = OUTPUT / f"tracing-{fault.__name__}"
    run = flint_cli.fit(net, TensorDataset(train, given), settings={"data.holdout": 0.02}, out=folder, force=True)
    results = flint_cli.explain(run, test[mistakes], pictures=False, trace=True)
    last_layer = F.normalize(net[:-1](test[mistakes])) @ F.normalize(net[:-1](train)).T
    found = torch.zeros(5, dtype=torch.long)
    for answer, result, likeness in zip(answers[mistakes], results, last_layer, strict=True):
        is_culprit = is_changed & (given == answer)
        shown = [[int(one.image.rpartition("#")[2]) for one in trace.neighbours] for trace in result.traces]
        members = (given == answer).nonzero()[:, 0]
        drawn = members[torch.randperm(len(members))[:FIRST]]
        controls = [likeness.topk(FIRST).indices, members[likeness[members].topk(FIRST).indices], drawn]
        lists = [[row for rows in shown[:1] for row in rows], [row for rows in shown for row in rows], *controls]
        found += torch.stack([is_culprit[rows].any() for rows in lists])
    print_row(fault.__name__.replace("_", " "), len(mistakes), *found.tolist())


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    torch.manual_seed(seed)
    pixels, labels = clean_images()
    twin = trained(pixels[:TRAINING], labels[:TRAINING])
    controls = ("Last layer", "Last layer, in the answer's class", "At random in that class")
    print_heading("Fault", "Mistakes", "First attribute", "Any of three", *controls)
    for fault in (mark, one_style, scattered):
        measure(fault, pixels, labels, twin, seed)
