"""Does flint find the preprocessing of a real classifier, and leave the right one alone? And at what cost?

Each classifier is wrapped so that it needs other input than flint assumes. Nothing is fitted.
"""

import argparse
import time
from pathlib import Path

import torch
from common import print_heading, print_row
from photos import MEAN, STD, Case
from real_sets import classifier
from torch import nn

from flint_cli.api.runs import make_job
from flint_cli.features.fit.setup import ready_classifier
from flint_cli.support.errors import InputError
from flint_cli.support.progress import hushed

CAFFE = torch.tensor([103.939, 116.779, 123.68]).view(3, 1, 1)
# From the input that the wrapper needs, back to RGB pixels in [0, 1].
NEEDS = {
    "0 to 1, as assumed": lambda x: x,
    "BGR": lambda x: x.flip(1),
    "ImageNet's statistics": lambda x: x * STD + MEAN,
    "-1 to 1": lambda x: x / 2 + 0.5,
    "0 to 255": lambda x: x / 255,
    "Caffe: BGR, less the mean": lambda x: (x + CAFFE).flip(1) / 255,
}


class Wrapped(nn.Module):
    def __init__(self, net, undo):
        super().__init__()
        self.net = net
        self.undo = undo

    def forward(self, x):
        return self.net((self.undo(x) - MEAN) / STD)


def tried(net, data, side, undo):
    """Whether the wrapped net then gets the right pixels, the settings that changed, and the seconds of CPU."""
    settings = {"data.size": side, "data.limit": 192, "data.test_limit": 8}
    job = make_job({"model": Wrapped(net, undo), "data": data, "settings": settings}, posthoc=True)
    started = time.process_time()
    try:
        with hushed():
            job, _, predictor, images = ready_classifier(job, torch.device("cpu"))
    except InputError as error:
        return "stopped", str(error)[:60], time.process_time() - started
    pixels = images.test.probe(8)
    error = float((undo(predictor.normalise(pixels)) - pixels).abs().mean())
    is_right = error < 0.01 and images.test.preprocessing.resize == "squash"
    return "right" if is_right else "wrong", ", ".join(job.found), time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["wolves", "xrays", "lesions", "waterbirds", "imagenette"])
    parser.add_argument("--needs", type=int, nargs="+", default=range(len(NEEDS)))
    options = parser.parse_args()
    print_heading("Classifier", "It needs", "Input", "Changed", "Seconds")
    for name in options.sets:
        made = (
            Case(options.data, 4).classifier(marked=False) if name == "imagenette" else classifier(options.data, name)
        )
        for need, undo in (list(NEEDS.items())[number] for number in options.needs):
            outcome, changed, seconds = tried(made.load(), made.data, made.side, undo)
            print_row(name, need, outcome, changed, f"{seconds:.0f}")
