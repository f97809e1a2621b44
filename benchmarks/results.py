"""The paper's table from this code, and the cost of a joint step. It can be stopped and run again."""

import argparse
import statistics
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from common import OUTPUT, data_flags, kept, print_heading, print_row, trained

from flint_cli.config.recipe_files import load_recipe
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.job import Job
from flint_cli.features.fit.loop import Trainer
from flint_cli.features.fit.setup import set_up
from flint_cli.support.devices import tune_process

KEYS = ("accuracy", "interpreter_accuracy", "fidelity")
PUBLISHED = {
    "mnist": (98.9, 98.3, 98.7),
    "quickdraw": (85.7, 85.4, 90.8),
    "fashion-mnist": (90.5, 86.8, 91.5),
    "cifar10": (84.5, 84.0, 93.2),
}
RECIPES = [*PUBLISHED, *(f"paper/{name}" for name in PUBLISHED)]
TIMED_STEPS = 21


def joint_run(recipe, data):
    """The folder and metrics of a recipe's run."""
    folder = OUTPUT / "results" / recipe
    return folder, trained(folder, "train", "--recipe", recipe, *data_flags(data, recipe.removeprefix("paper/")))


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def step_cost(recipe):
    """The CPU time of a joint step over that of the classifier's own, taking turns."""
    # Only the shapes matter here, so the demo's images stand in.
    settings = {"data.dataset": "demo", "data.limit": 500, "data.test_limit": 20, "train.precision": "fp32"}
    settings |= {"data.size": 32, "data.channels": 3} if recipe.endswith("cifar10") else {}
    setup = set_up(Job(load_recipe([recipe], settings), posthoc=False), torch.device("cpu"))
    trainer = Trainer(setup.model.train(), Feed(setup.train, setup.recipe), setup.recipe)
    batch = next(trainer.feed.epoch(0))

    def alone():
        trainer.model.zero_grad()
        F.cross_entropy(trainer.model.predictor.logits(batch.pixels), batch.labels).backward()
        for optimiser in trainer.optimisers:
            optimiser.step()

    ratios = [cpu_seconds(lambda: trainer.step(batch, 1)) / cpu_seconds(alone) for _ in range(TIMED_STEPS)]
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES, help=", ".join(RECIPES))
    parser.add_argument("--data", type=Path, help="a folder with a subfolder per set; default: download them")
    options = parser.parse_args()
    tune_process()
    print_heading("Recipe", "Accuracy of f", "Accuracy of g", "Fidelity", "Conciseness", "Removal", "Control", "Step")
    for recipe in options.recipes:
        folder, found = joint_run(recipe, options.data)
        published = PUBLISHED[recipe.removeprefix("paper/")]
        shares = [f"{100 * found[key]:.1f} ({theirs})" for key, theirs in zip(KEYS, published, strict=True)]
        others = [found[key] for key in ("conciseness", "removal_agreement", "removal_control")]
        others.append(kept(folder.with_suffix(".json"), lambda recipe=recipe: step_cost(recipe)))
        print_row(f"`{recipe}`", *shares, *("n/a" if value is None else f"{value:.2f}" for value in others))


if __name__ == "__main__":
    main()
