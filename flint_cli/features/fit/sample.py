"""How many of the training images an interpreter is fitted to, and which."""

import numpy as np
import torch
from torch import Tensor

from flint_cli.config.recipe import Recipe
from flint_cli.data.imageset import ImageSet
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.run.manifest import Manifest
from flint_cli.run.predictions import joined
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


def sample_sizes(recipe: Recipe, manifest: Manifest) -> list[int]:
    """The sizes to try, in order."""
    count = manifest.data.images["train"]
    wanted = recipe.train.sample
    if wanted != "auto":
        return [count if wanted == "all" else min(wanted, count)]
    classes = len(manifest.classes)
    least = FIRST_SMALL if manifest.has_small_images else FIRST_LARGE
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
def why_grow(model: Flint, cache: TapCache, fresh: ImageSet, counts_attributes: bool) -> str | None:
    """What more images would mend, or None. They cannot move a fit that does as well on `fresh` ones as on its own."""
    # The end of the sample has the mix of classes that the fresh images have.
    last = torch.arange(len(cache.images))[-4 * FRESH_IMAGES :]
    own = torch.cat([_distances(cache.reading(indices)) for indices in last.split(fresh.batch_size)])
    new = torch.cat(list(fresh.mapped(lambda _, pixels: _distances(model(pixels)), "Trying fresh images")))
    noise = float(own.var() / len(own) + new.var() / len(new)) ** 0.5
    if new.mean() - own.mean() > LARGEST_GAP + noise:
        return "it fits fresh images less well than its own"
    if counts_attributes and _has_rare_attribute(joined(cache.readings("Counting attributes")).activations):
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
