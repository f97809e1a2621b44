"""How long a verdict takes, beside a plain loop that decodes and classifies the same photos.

Run it on an idle machine. OMP_NUM_THREADS sets the threads of both sides. Results are kept.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import real_sets
from common import FLINT, OUTPUT, kept, measured, measured_process, print_heading, print_row
from photos import waterbirds

FOLDER = OUTPUT / "verdict"
LOAD = """
import sys, timm, torch
net = timm.create_model(sys.argv[1], num_classes=2)
net.load_state_dict(torch.load(sys.argv[2]))
net.eval()
"""
LOOP = """
from torchvision import datasets, transforms
normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
steps = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), normalise])
with torch.no_grad():
    for pixels, _ in torch.utils.data.DataLoader(datasets.ImageFolder(sys.argv[3], steps), 32):
        net(pixels).argmax(1)
"""


def timed(seconds):
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:,.0f} s"


def report(work, ours, beside, theirs):
    cells = (timed(ours["seconds"]), f"{ours['megabytes']:,.0f} MB", beside, timed(theirs))
    print_row(work, *cells, f"{ours['seconds'] / theirs:.2f}")


def plain(classifier):
    command = (sys.executable, "-c", LOAD + LOOP, classifier.model, classifier.weights, classifier.data)
    return kept(FOLDER / f"plain-{classifier.name}.json", lambda: measured_process(*command))["seconds"]


def checked(classifier, name, *flags, launcher=FLINT):
    arguments = ("check", *classifier.flags, "--no-names", "--out", FOLDER / name, *flags)
    return kept(FOLDER / f"{name}.json", lambda: measured(*arguments, launcher=launcher))


def check(classifier):
    report("`check`", checked(classifier, "one"), "A plain loop", plain(classifier))


def staged(*arguments):
    """The seconds until a check prints its first proof and its verdict, and until it ends."""
    started = time.perf_counter()
    with subprocess.Popen([*FLINT, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        lines = [(line, time.perf_counter() - started) for line in process.stderr]
    proof, verdict = (min(at for line, at in lines if line.startswith(word)) for word in (b"Proven:", b"Verdict:"))
    return {"first proof": proof, "verdict": verdict, "page": time.perf_counter() - started}


def defaults(classifier):
    """With names, whose model must have been downloaded. The second check finds everything stored."""
    folder = FOLDER / classifier.name
    first = kept(folder.with_suffix(".json"), lambda: staged("check", *classifier.flags, "--out", folder))
    for stage, seconds in first.items():
        print_row(f"`check`, until the {stage}", timed(seconds), "", "A plain loop", timed(plain(classifier)), "")
    importing = measured_process(sys.executable, "-c", "import torch")["seconds"]
    report("`check` again", measured("check", "--run", folder), "`import torch`", importing)


def tenfold(classifier):
    """Ten links to each photo. The loop would do the same work ten times over, so it is not run again."""
    folder = FOLDER / "ten-times"
    for path in classifier.data.glob("*/*/*") if not folder.exists() else ():
        link = folder / path.relative_to(classifier.data)
        link.parent.mkdir(parents=True, exist_ok=True)
        for copy in range(10):
            link.with_stem(f"{path.stem}-{copy}").symlink_to(path.resolve())
    ours = checked(classifier, "tenfold", "--data", folder)
    report("`check`, ten times the photos", ours, "Ten plain loops", 10 * plain(classifier))


def processes(classifier):
    if os.environ.get("OMP_NUM_THREADS") != "1":
        sys.exit("Set OMP_NUM_THREADS=1, so that a process has one core.")
    launcher = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", *FLINT[1:])
    two = checked(classifier, "two", launcher=launcher)
    report("`check` in two processes", two, "In one", checked(classifier, "one")["seconds"])


def budget(classifier):
    report("`check --budget 2m`", checked(classifier, "budget", "--budget", "2m"), "Its budget", 120)


def explain(classifier):
    checked(classifier, "one")
    photo = min(classifier.data.glob("test/*/*"))
    turns = [
        (
            measured("explain", photo, "--run", FOLDER / "one"),
            measured_process(sys.executable, "-c", LOAD, classifier.model, classifier.weights)["seconds"],
        )
        for _ in range(3)
    ]
    ours = sorted((turn[0] for turn in turns), key=lambda cost: cost["seconds"])[1]
    report("`explain`, with pictures", ours, "Importing and loading", statistics.median(turn[1] for turn in turns))


def mas(classifier):
    checked(classifier, "one")
    ours = kept(FOLDER / "mas.json", lambda: measured("mas", "--top", 100, "--run", FOLDER / "one", "--split", "test"))
    print_row("`mas --top 100`", timed(ours["seconds"]), f"{ours['megabytes']:,.0f} MB", "", "", "")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (defaults, check, tenfold, processes, budget, explain, mas)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds waterbirds/")
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--wolves", action="store_true", help="use wolves/, which has 100 photos")
    options = parser.parse_args()
    classifier = real_sets.classifier(options.data, "wolves") if options.wolves else waterbirds(options.data, 0)
    print_heading("Work", "Time", "Memory", "Beside", "Time", "Ratio")
    for name in options.parts:
        parts[name](classifier)
