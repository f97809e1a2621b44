"""Sizing a post-hoc fit to the time that a check has."""

import time

import torch

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe import Recipe
from flint_cli.data.imageset import ImageSet
from flint_cli.data.sources import split_source
from flint_cli.features.fit.ready import Ready
from flint_cli.support.distributed import from_rank_zero, world_size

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


def cut_to_budget(ready: Ready) -> dict[str, int]:
    """Leave only the images that there is time for. Returns the splits' sizes before that."""
    job, _, predictor, images = ready
    data = job.recipe.data
    if not job.begun_in:
        pace = from_rank_zero(measure_pace(predictor, images.train))
        fit_within(job.recipe, job.deadline.left(), pace, (len(images.train), len(images.test)), len(images.classes))
    whole = split_source(images.source, data.model_copy(update={"limit": None, "test_limit": None}), job.recipe.seed)
    splits = split_source(images.source, data, job.recipe.seed)
    images.train = ImageSet(splits.train, images.train.preprocessing, data, images.train.device)
    images.test = ImageSet(splits.test, images.test.preprocessing, data, images.test.device)
    return {"train": len(whole.train), "test": len(whole.test)}


@torch.no_grad()
def measure_pace(predictor: Predictor, images: ImageSet) -> tuple[float, float]:
    """The seconds that decoding and classifying take for each image, over all processes."""
    started = time.perf_counter()
    pixels = images.probe(TIMED_BATCHES * min(images.batch_size, 32))
    decoded = time.perf_counter()
    for batch in pixels.split(images.batch_size):
        predictor(batch)[0].cpu()
    count = len(pixels) * world_size()
    return (decoded - started) / count, (time.perf_counter() - decoded) / count


def fit_within(recipe: Recipe, seconds: float, pace: tuple[float, float], sizes: tuple[int, int], classes: int) -> None:
    """Lower the BUDGETED settings for splits of these `sizes`, as far as `seconds` need and no further."""
    decoding, classifying = pace
    train, test = sizes
    fewest = max(FEWEST_IMAGES, FEWEST_PER_CLASS * classes)
    passed = max(int(PASS_SHARE * seconds / (decoding + classifying)), fewest)
    checked = max(int(CHECKING_SHARE * seconds / decoding), passed)
    if checked < train:
        recipe.data.limit = checked
    if passed < test:
        recipe.data.test_limit = passed
    settings = recipe.train
    settings.min_images = min(settings.min_images, passed)
    settings.min_steps = min(settings.min_steps, max(passed // 2, FEWEST_STEPS))
    if passed < train:
        settings.sample = min(settings.sample, passed) if isinstance(settings.sample, int) else passed
