"""Sizing a post-hoc fit to the time that a check has."""

import time
from dataclasses import dataclass

import torch

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe import Recipe
from flint_cli.data.imageset import ImageSet
from flint_cli.support.distributed import world_size

# The settings that a budget may lower. A fit that is resumed keeps them.
BUDGETED = ("data.limit", "data.test_limit", "train.sample", "train.min_images", "train.min_steps")
# Shares of the time: for checking the files of a split, and for a pass of f over one. Fitting takes about as long as
# such a pass, which leaves a third for the audit and the page.
CHECKING_SHARE = 0.04
PASS_SHARE = 0.17
# With less, nothing that follows would measure anything.
FEWEST_IMAGES = 200
FEWEST_PER_CLASS = 10
FEWEST_STEPS = 300
TIMED_BATCHES = 3


@dataclass(frozen=True)
class Pace:
    """Seconds per image, over all processes."""

    decoding: float
    classifying: float


@torch.no_grad()
def measure_pace(predictor: Predictor, images: ImageSet) -> Pace:
    started = time.perf_counter()
    pixels = images.probe(TIMED_BATCHES * min(images.batch_size, 32))
    decoded = time.perf_counter()
    for batch in pixels.split(images.batch_size):
        predictor(batch)[0].cpu()
    count = len(pixels) * world_size()
    return Pace((decoded - started) / count, (time.perf_counter() - decoded) / count)


def fit_within(recipe: Recipe, seconds: float, pace: Pace, sizes: tuple[int, int], classes: int) -> None:
    """Lower the BUDGETED settings for splits of these `sizes`, as far as `seconds` need and no further."""
    train, test = sizes
    passed = max(int(PASS_SHARE * seconds / (pace.decoding + pace.classifying)), FEWEST_IMAGES)
    passed = max(passed, FEWEST_PER_CLASS * classes)
    checked = max(int(CHECKING_SHARE * seconds / pace.decoding), passed)
    if checked < train:
        recipe.data.limit = checked
    if passed < test:
        recipe.data.test_limit = passed
    settings = recipe.train
    settings.min_images = min(settings.min_images, passed)
    settings.min_steps = min(settings.min_steps, max(passed // 2, FEWEST_STEPS))
    if passed < train:
        settings.sample = min(settings.sample, passed) if isinstance(settings.sample, int) else passed
