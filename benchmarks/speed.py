"""Speeds as ratios, each pair timed side by side. Run it on an otherwise idle machine."""

import argparse
import copy
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from common import DEALT, FLINT, OUTPUT, print_heading, print_row, trained
from torch.utils.flop_counter import FlopCounterMode

import flint_cli
from flint_cli.config.ampi import Ampi
from flint_cli.config.recipe_files import load_recipe
from flint_cli.data.folders import image_files
from flint_cli.features.explain.maximisation import maximise, paper_objective
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.loop import Trainer
from flint_cli.features.fit.setup import set_up
from flint_cli.interpreter.relevance import relevant_attributes
from flint_cli.run.images import DataChoice, open_images
from flint_cli.support.devices import choose_device, tune_process

DEMO = OUTPUT / "demo"
# Decoding and a bare forward pass, with the same loader, batch size and memory format as `flint explain`.
BARE = """
import sys, numpy, torch, flint_cli
from pathlib import Path
from flint_cli.data.folders import image_files
from flint_cli.data.imageset import inference_batch, to_float
from flint_cli.support.devices import tune_process
tune_process()
run, paths = flint_cli.open_run(sys.argv[1]), list(image_files(Path(sys.argv[2])))
steps, size = run.preprocessing, inference_batch(run.preprocessing, run.device)
for start in range(0, len(paths), size):
    pixels = numpy.stack([steps.pixels(steps.open(path)) for path in paths[start : start + size]])
    run.model.predictor.logits(to_float(torch.from_numpy(pixels).to(run.device))).cpu()
"""


def seconds(work):
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def side_by_side(works, rounds):
    """The median time of each work, taking turns so that all meet the same conditions."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def process(*words):
    return lambda: subprocess.run(list(map(str, words)), check=True, capture_output=True)


def report(work, ours, beside, theirs, note=""):
    ratio = f"{theirs / ours:.1f} times faster" if theirs > 5 * ours else f"{ours / theirs:.2f} times"
    print_row(work, f"{ours:.3g} s", beside, f"{theirs:.3g} s", ratio, note)


def trainer_for(recipe, settings):
    setup = set_up(Job(load_recipe([recipe], settings), posthoc=False), choose_device("auto"))
    return Trainer(setup.model.train(), Feed(setup.train, setup.recipe), setup.recipe)


def step(options):
    for precision, recipe in itertools.product(("auto", "fp32"), ("mnist", "fashion-mnist", "cifar10")):
        # Only the shapes matter here, so the demo's images stand in.
        shape = {"data.size": 32, "data.channels": 3} if recipe == "cifar10" else {}
        trainer = trainer_for(recipe, {"data.dataset": "demo", "data.limit": 500, "train.precision": precision} | shape)
        batch = next(trainer.feed.epoch(0))
        square = torch.randn(2048, 2048, device=trainer.device, dtype=trainer.dtype)
        peak = 2 * 2048**3 / side_by_side([lambda square=square: square @ square], 9)[0]

        def joint(trainer=trainer, batch=batch):
            trainer.step(batch, 1)

        def alone(trainer=trainer, batch=batch):
            trainer.model.zero_grad()
            with torch.autocast(trainer.device.type, trainer.dtype, enabled=trainer.dtype != torch.float32):
                loss = F.cross_entropy(trainer.model.predictor.logits(batch.pixels), batch.labels)
            loss.backward()
            for optimiser in trainer.optimisers:
                optimiser.step()

        ours, theirs = side_by_side([joint, alone], 61)
        with FlopCounterMode(display=False) as counter:
            joint()
        rate = f"{counter.get_total_flops() / ours / 1e9:.0f} GFLOP/s of {peak / 1e9:.0f}"
        report(f"A joint step, `{recipe}`, {trainer.dtype}", ours, "The predictor alone", theirs, rate)


def plain_ampi(model, image, attribute):
    """The paper's loop as it is usually written: one image, all of f, weights that need gradients."""
    x = (0.3 * image[None]).requires_grad_()
    optimiser = torch.optim.Adam([x])
    for round_number in range(12):
        optimiser.param_groups[0]["lr"] = 0.05 / 2**round_number
        for _ in range(50):
            variation = x.diff(dim=2).abs().mean() + x.diff(dim=3).abs().mean()
            outside = (x.abs() * ((x < 0) | (x > 1))).mean()
            optimiser.zero_grad()
            (6 * variation + 10 * outside - 2 * model(x).attributes.values[0, attribute]).backward()
            optimiser.step()
    return x.detach()


def ampi(options):
    run = flint_cli.open_run(DEMO)
    images = open_images(run, DataChoice(), "train")
    pairs = [(c, j) for c, js in enumerate(relevant_attributes(run.scan.relevance, 0.2)) for j in js]
    indices, attributes = torch.tensor([(i, j) for c, j in pairs for i in run.scan.mas(c, j, 3)]).T
    pixels, paper, results = images.pixels(indices), Ampi(objective="paper"), []
    unfrozen, few = copy.deepcopy(run.model).requires_grad_(), list(range(0, len(indices), options.plain_every))
    plain = seconds(lambda: results.extend(plain_ampi(unfrozen, pixels[i], attributes[i]) for i in few)) / len(few)
    batched = seconds(lambda: results.append(maximise(run.model, pixels, attributes, paper).pixels)) / len(pixels)
    ours, theirs = (
        paper_objective(run.model, x.clamp(0, 1).to(run.device), attributes[few].to(run.device), paper)
        for x in (results[-1][few], torch.cat(results[:-1]))
    )
    # Rounding alone sends a picture to another local maximum, so only a mean over many compares the two.
    error = (ours - theirs).std() / len(few) ** 0.5
    note = f"objective {ours.mean():.2f} and {theirs.mean():.2f}, standard error {error:.2f}, {len(few)} pictures"
    report("AM+PI, 600 steps, per picture", batched, "A plain loop", plain, note)


def start_up(options):
    explain = (*FLINT, "explain", Path(flint_cli.__file__).parent / "assets/example.png", "--run", DEMO)
    works = {"explain --no-pictures": (*explain, "--no-pictures"), "explain": explain, "--help": (*FLINT, "--help")}
    bare, *times = side_by_side([process(*w) for w in ((sys.executable, "-c", "import torch"), *works.values())], 5)
    for name, ours in zip(works, times, strict=True):
        report(f"`flint {name}`", ours, "`import torch`", bare)


def photos(options):
    run, folder = OUTPUT / "posthoc" / "resnet18", options.data / "imagenette"
    trained(run, "posthoc", "--recipe", "imagenette", "--data", folder, settings=[DEALT])
    ours = process(*FLINT, "explain", folder, "--run", run, "--no-pictures", "--json")
    ours, theirs = side_by_side([ours, process(sys.executable, "-c", BARE, run, folder)], 1)
    report(f"`flint explain` of {len(list(image_files(folder))):,} photos", ours, "Decoding and f alone", theirs)


PARTS = {part.__name__: part for part in (step, ampi, start_up, photos)}


def run_parts(names, options):
    tune_process()
    trained(DEMO, "train", "--recipe", "demo")
    print_heading("Work", "Time", "Beside", "Time", "Ratio", "Note")
    for name in names:
        PARTS[name](options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds imagenette/")
    parser.add_argument("--plain-every", type=int, default=1, help="give the plain AM+PI loop only every nth picture")
    arguments = parser.parse_args()
    run_parts(arguments.parts, arguments)
