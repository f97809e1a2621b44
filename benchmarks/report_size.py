"""The report at 1,000 classes: its size, and how long a browser takes to open, filter and search it.

The images are 16 px noise, which compresses badly, and the classifier is wrong on nearly all of them.
"""

import argparse
import shutil
import time
from pathlib import Path

import torch
from playwright.sync_api import sync_playwright
from torch.utils.data import TensorDataset

import flint_cli

CLASSES = 1000
SETTINGS = {
    "data.classes": [f"class {number:03}" for number in range(CLASSES)],
    "model.stages": [[8], [8], [16]],
    "interpreter.attributes": 2 * CLASSES,
    "interpreter.layers": ["stage3"],
    "loss.dictionary.weight": 0,
    "data.shift": 0,
    "train.batch_size": 128,
    "train.epochs": 1,
    "train.min_steps": 0,
    "ampi.steps": 1,
}
ACTIONS = {
    "filter": "const s = byId('class-filter'); s.value = 500; s.dispatchEvent(new Event('change'))",
    "clear": "byId('clear').click()",
    "search": "const t = byId('text-filter'); t.value = '#1999'; t.dispatchEvent(new Event('input'))",
}


def noise(per_class):
    labels = torch.arange(CLASSES).repeat(per_class)
    return TensorDataset(torch.rand(len(labels), 3, 16, 16), labels)


def write_page(out, per_class):
    torch.manual_seed(0)
    run = flint_cli.train("folder", noise(3), model="convnet", settings=SETTINGS, out=out, resume=True, device="cpu")
    started = time.process_time()
    report = flint_cli.report(run, noise(per_class))
    print(f"analyses: {time.process_time() - started:.0f} s of CPU; {len(report.slices.mistakes):,} mistakes")
    started = time.process_time()
    saved = report.save(out)
    print(f"page: {time.process_time() - started:.0f} s of CPU; {saved['bytes'] / 1e6:.1f} MB")
    return Path(saved["report"])


def time_browser(path):
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: print(error))
        started = time.perf_counter()
        page.goto(path.resolve().as_uri())
        print(f"open: {time.perf_counter() - started:.1f} s")
        for name, script in ACTIONS.items():
            started = time.perf_counter()
            page.evaluate(f"() => {{ {script}; return document.body.offsetHeight }}")
            print(f"{name}: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--per-class", type=int, default=5, help="test images")
    arguments = parser.parse_args()
    time_browser(write_page(arguments.out, arguments.per_class))
