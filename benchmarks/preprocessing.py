"""Does flint find the preprocessing of a real classifier, and leave the right one alone?

Each classifier is wrapped so that it needs other input than flint assumes. Nothing is fitted.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from common import OUTPUT, kept, print_heading, print_row
from photos import MEAN, STD
from real_sets import classifier
from torch import nn

from flint_cli.api.runs import make_job
from flint_cli.features.fit.setup import ready_classifier
from flint_cli.support.errors import InputError
from flint_cli.support.progress import hushed

SETS = ("wolves", "xrays", "lesions-small", "waterbirds-small")
CAFFE = torch.tensor([103.939, 116.779, 123.68]).view(3, 1, 1)
# From the input that the wrapper needs, back to RGB pixels in [0, 1].
NEEDS = {
    "0 to 1, as assumed": lambda x: x,
    "BGR": lambda x: x.flip(1),
    "ImageNet's statistics": lambda x: x * STD + MEAN,
    "Caffe: BGR, less the mean": lambda x: (x + CAFFE).flip(1) / 255,
}


class Wrapped(nn.Module):
    def __init__(self, net, undo):
        super().__init__()
        self.net = net
        self.undo = undo

    def forward(self, x):
        return self.net((self.undo(x) - MEAN) / STD)


def tried(made, undo):
    """Whether the wrapped net then gets the right pixels."""
    settings = {"data.size": made.side, "data.limit": 192, "data.test_limit": 8}
    job = make_job({"model": Wrapped(made.load(), undo), "data": made.data, "settings": settings}, posthoc=True)
    try:
        with hushed():
            _, _, predictor, images = ready_classifier(job, torch.device("cpu"))
    except InputError:
        return "stopped"
    pixels = images.test.probe(8)
    error = float((undo(predictor.normalise(pixels)) - pixels).abs().mean())
    is_right = error < 0.01 and images.test.preprocessing.resize == "squash"
    return "right" if is_right else "wrong"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print_heading("Classifier", *NEEDS)
    for name in SETS:
        made = classifier(data, name)
        cases = [
            kept(OUTPUT / "preprocessing" / f"{name}-{number}.json", partial(tried, made, undo))
            for number, undo in enumerate(NEEDS.values())
        ]
        print_row(name.partition("-")[0], *cases)
