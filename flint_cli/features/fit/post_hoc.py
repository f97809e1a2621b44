"""Fitting an interpreter to a frozen classifier, on as many of the training images as help."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.features.fit.accuracy import accuracy_warnings
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.head import refit_head
from flint_cli.features.fit.job import Setup, build_model
from flint_cli.features.fit.start import start_from_clusters
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.features.fit.training import Training
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.run.predictions import joined, renumbered
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.progress import log
from flint_cli.support.sharing import together
from flint_cli.support.statistics import presence_levels

FIRST_LARGE = 2_000
FIRST_SMALL = 20_000
# A class gets this many images, until there are so many classes that it gets the fewest.
USUAL_PER_CLASS = 200
FEWEST_PER_CLASS = 20
USUAL_MOST = 10_000
MOST_DOUBLINGS = 3
# A sample that is nearly the whole set saves less than its check costs.
NEARLY_ALL = 0.8
FRESH_IMAGES = 256
# In the distance between f's and g's probabilities, which moves about as far as fidelity does and is far less noisy.
LARGEST_GAP = 0.01
# The audit measures nothing on fewer.
FEWEST_PER_ATTRIBUTE = 10


@together()
def interpret(setup: Setup, folder: Path) -> None:
    """Fits to ever larger samples, until more images would not help. A checkpoint's sample is the first fitted to."""
    training = Training(folder, setup)
    count = len(setup.train)
    sizes = _sample_sizes(setup)
    begun = (training.begun[1].data.fitted or 0) if training.begun else 0
    order = np.arange(count) if sizes[0] == count else stratified_order(setup.train.samples.labels, setup.recipe.seed)
    cache = None
    for size in sizes:
        sample = setup.train if sizes[0] == count else setup.train.subset(order[:size])
        if size < count:
            log.info(f"Fitting to a sample of {size:,} of the {count:,} training images.")
        cache = TapCache(setup.model, sample, setup.recipe, folder if rank() == 0 else None, cache)
        if size == sizes[0]:
            warnings = _check_classifier(setup, sample, cache.predicted[:size])
        if size < begun:
            continue
        setup.manifest.data.fitted = size
        attributes = None if setup.finds_attributes else setup.recipe.interpreter.attributes
        if training.begun and size == begun:  # Rounding could find one cluster more than the checkpoint has.
            attributes = training.begun[0].interpreter.attributes
        if size > sizes[0]:
            torch.manual_seed(setup.recipe.seed)
            cache.model = build_model(setup.recipe, setup.model.predictor, setup.train, len(setup.manifest.classes))
        started = replace(setup, model=cache.model)
        if setup.model.has_maps:
            started = start_from_clusters(started, cache, attributes)
        training.run(started, Feed(sample, started.recipe, cache))
        if started.model.bias is not None:
            refit_head(started.model, cache)
        fresh = order[size : size + FRESH_IMAGES]
        reason = size < sizes[-1] and from_rank_zero(why_grow(started.model, cache, setup.train.subset(fresh)))
        if not reason:
            break
        log.info(f"The sample grows, as {reason}.")
    assert cache
    parts = (renumbered(part, torch.from_numpy(order)) for part in cache.readings("Finding relevance"))
    training.finish(started, parts, warnings)


def _check_classifier(setup: Setup, sample: ImageSet, predicted: Tensor) -> list[str]:
    """Warnings from f's classes (N,) for a `sample` of the training images."""
    labels = sample.labels.cpu()
    warnings = []
    if sample.samples.labelled:
        which = (
            "the training images" if len(sample) == len(setup.train) else "that sample, which evens out the classes,"
        )
        log.info(f"The predictor's accuracy on {which} is {(predicted == labels).float().mean():.1%}.")
        warnings = accuracy_warnings(predicted, labels, setup.manifest.classes, setup.doubts_order)
    if setup.manifest.data.held_out:
        warnings.append("The test images were held out here; the predictor may have trained on them.")
    for warning in warnings:
        log.warning(warning)
    return warnings


def _sample_sizes(setup: Setup) -> list[int]:
    """The sizes to try, in order."""
    count = len(setup.train)
    wanted = setup.recipe.train.sample
    if wanted != "auto":
        return [count if wanted == "all" else min(wanted, count)]
    classes = len(setup.manifest.classes)
    least = FIRST_SMALL if setup.manifest.has_small_images else FIRST_LARGE
    first = max(least, min(USUAL_PER_CLASS * classes, USUAL_MOST), FEWEST_PER_CLASS * classes)
    sizes = [first * 2**doublings for doublings in range(MOST_DOUBLINGS + 1)]
    return sorted({size if size < NEARLY_ALL * count else count for size in sizes})


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """An order (N,) in which the classes of `labels` (N,) take turns, so that any start of it has rare ones whole."""
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    turns = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        members = labels[shuffled] == label
        turns[members] = np.arange(members.sum())
    return shuffled[turns.argsort(kind="stable")]


@torch.no_grad()
def why_grow(model: Flint, cache: TapCache, fresh: ImageSet) -> str | None:
    """What more images would mend, or None. They cannot move a fit that does as well on `fresh` ones as on its own."""
    # The end of the sample has the mix of classes that the fresh images have.
    last = torch.arange(len(cache.images))[-4 * FRESH_IMAGES :]
    own = torch.cat([_distances(cache.reading(indices)) for indices in last.split(fresh.batch_size)])
    new = torch.cat(list(fresh.mapped(lambda _, pixels: _distances(model(pixels)), "Trying fresh images")))
    noise = float(own.var() / len(own) + new.var() / len(new)) ** 0.5
    if new.mean() - own.mean() > LARGEST_GAP + noise:
        return "it fits fresh images less well than its own"
    if model.has_maps and _has_rare_attribute(joined(cache.readings("Counting attributes")).activations):
        return f"an attribute has under {FEWEST_PER_ATTRIBUTE} images"
    return None


def _distances(reading: Reading) -> Tensor:
    """The total variation (n,) between f's and g's probabilities, for the images that gave numbers."""
    distances = (reading.task.chances(reading.logits) - reading.task.chances(reading.scores)).abs().sum(1) / 2
    return distances[reading.is_finite].cpu()


def _has_rare_attribute(activations: Tensor) -> bool:
    """Among those of `activations` (N, J) that are strong where they fire: a faint one is noise."""
    peaks = activations.amax(0)
    counts = (activations > presence_levels(activations)).sum(0)
    return bool(((counts < FEWEST_PER_ATTRIBUTE) & (peaks >= peaks.median() / 2)).any())
