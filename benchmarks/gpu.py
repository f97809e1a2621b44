"""Check a GPU in a few minutes: train `cifar10-resnet18`, then time a joint step and AM+PI."""

import argparse
import sys
import time

import torch
from common import OUTPUT, flint
from speed import run_parts

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="CIFAR-10; default: download it")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device.")
    data, started = ("--data", options.data) if options.data else (), time.perf_counter()
    found = flint("train", "--recipe", "cifar10-resnet18", *data, "--out", OUTPUT / f"gpu-{time.time_ns()}")
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}: accuracy {found['accuracy']:.2%}, fidelity "
        f"{found['fidelity']:.2%}, {found['training_seconds']:.0f} s of training, "
        f"{time.perf_counter() - started:.0f} s in all"
    )
    run_parts(["step", "ampi"], argparse.Namespace(plain_every=16))
