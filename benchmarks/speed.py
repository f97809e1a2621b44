"""What each command costs, beside the work that people would compare it with.

Every figure is a whole process, imports included, on one thread. The user's cache starts empty. Each is kept.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import real_sets
import torch
from common import FLINT, OUTPUT, kept, print_heading, print_row

import flint_cli

FOLDER = OUTPUT / "speed"
# A child's peak memory starts at its parent's, so a small process in between starts the command and reads it.
COST = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
PLAIN_PASS = """
import sys, timm, torch
from torchvision import datasets, transforms
net = timm.create_model(sys.argv[1], num_classes=2).eval()
net.load_state_dict(torch.load(sys.argv[2]))
normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
steps = transforms.Compose([transforms.Resize([int(sys.argv[4])] * 2), transforms.ToTensor(), normalise])
with torch.no_grad():
    for pixels, _ in torch.utils.data.DataLoader(datasets.ImageFolder(sys.argv[3], steps), 32):
        net(pixels).argmax(1)
"""
FINE_TUNING = "import pathlib, real_sets, sys; real_sets.classifier(pathlib.Path(sys.argv[1]), sys.argv[2])"


def cost(name, *words):
    """The processor seconds and peak megabytes of a command, on Linux."""

    def measure():
        own = {"FLINT_CACHE": FOLDER / "cache", "FLINT_BENCHMARK_OUTPUT": FOLDER, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-c", COST, *map(str, words)]
        printed = subprocess.check_output(command, cwd=Path(__file__).parent, env=os.environ | own)
        return list(map(float, printed.split()))

    return kept(FOLDER / f"{name}.json", measure)


def flint_cost(name, *arguments):
    return cost(name, *FLINT, *arguments, "--quiet")


def report(work, ours, beside, theirs):
    seconds, megabytes = ours
    print_row(work, f"{seconds:.1f}", f"{megabytes:,.0f}", beside, f"{theirs:.1f}", f"{seconds / theirs:.2f}")


def fine_tuning(data, name):
    return cost(f"{name}-tuning", sys.executable, "-c", FINE_TUNING, data, name)[0]


def first_check(classifier):
    return flint_cost(classifier.name, "check", *classifier.flags, "--out", FOLDER / classifier.name, "--force")


def small(data):
    wolves = real_sets.classifier(data, "wolves")
    run = FOLDER / wolves.name
    report("`check` of the wolves", first_check(wolves), "Their fine-tuning", fine_tuning(data, "wolves"))
    repaired = flint_cost("repair", "repair", "--run", run, "--auto", "--out", FOLDER / "repaired", "--force")
    report("`repair --auto`, with its check", repaired, "Their fine-tuning", fine_tuning(data, "wolves"))
    importing = cost("import", sys.executable, "-c", "import torch")[0]
    flint_cost("second", "check", "--run", run)
    report("`check --run`, repeated", flint_cost("third", "check", "--run", run), "`import torch`", importing)
    explain = ("explain", min(wolves.data.glob("test/*/*")), "--run", run, "--out", FOLDER / "explained", "--force")
    report("`explain` of one image", flint_cost("explain", *explain), "`import torch`", importing)
    report("The same with `--no-pictures`", flint_cost("bare", *explain, "--no-pictures"), "`import torch`", importing)


def large(data):
    birds = real_sets.classifier(data, "waterbirds-small")
    plain = cost("plain", sys.executable, "-c", PLAIN_PASS, birds.model, birds.weights, birds.data, birds.side)[0]
    report("`check` of Waterbirds", first_check(birds), "One plain pass", plain)


def watch(data):
    """In one process, as in a training loop, so its memory is not measured."""
    classifier = real_sets.classifier(data, "xrays")

    def measure():
        watching = flint_cli.Watch(flint_cli.open_run(real_sets.fitted(data, "xrays", 0), device="cpu"))
        net = classifier.load()
        started = time.process_time()
        watching(net)
        return time.process_time() - started

    seconds = kept(FOLDER / "watch.json", measure)
    epoch = classifier.seconds / real_sets.TRAINING["xrays"][0]
    print_row("A `Watch` of the X-rays", f"{seconds:.1f}", "", "One epoch", f"{epoch:.1f}", f"{seconds / epoch:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, watch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each set")
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    options = parser.parse_args()
    torch.set_num_threads(1)
    print_heading("Work", "Seconds", "Peak MB", "Beside", "Seconds", "Ratio")
    for name in options.parts:
        parts[name](options.data.resolve())
