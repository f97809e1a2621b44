"""Starting a post-hoc dictionary from what the images hold: an attribute for each kind of feature in the taps."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.recipe import Recipe
from flint_cli.data.augment import balanced_draws
from flint_cli.features.fit.clusters import find_centres
from flint_cli.features.fit.job import Setup, build_model
from flint_cli.features.fit.kinds import MOST_CLUSTERED_CLASSES
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.interpreter.attributes import MapAttributes
from flint_cli.interpreter.dictionary import tap_weights
from flint_cli.interpreter.regions import resize_grid
from flint_cli.support.distributed import from_rank_zero
from flint_cli.support.progress import log, track

IMAGES = 1024
BATCH = 32
CELLS_PER_IMAGE = 28
# Scores differ by about this much between a cell's own attribute and one unlike it.
SHARPNESS = 12.0


@dataclass(frozen=True)
class Start:
    """Each attribute's `centres` (J, D) in the joined taps, and the share of its cells in each class (J, C).

    `reach` is how far a cell typically lies along its centre.
    """

    centres: Tensor
    class_shares: Tensor
    reach: float


def starts_from_clusters(setup: Setup) -> bool:
    network = setup.model.attributes
    suited = network.has_maps and network.grid != (1, 1) and len(setup.manifest.classes) <= MOST_CLUSTERED_CLASSES
    return suited and setup.recipe.interpreter.start == "clusters"


@torch.no_grad()
def start_from_clusters(setup: Setup, cache: TapCache, count: int | None) -> Setup:
    """A new interpreter for the same predictor, with `count` attributes or as many as the images call for."""
    old = setup.model.attributes
    assert isinstance(old, MapAttributes)
    start = from_rank_zero(_survey(old, cache, setup.recipe, len(setup.manifest.classes), count))
    setup = with_attributes(setup, cache, len(start.centres), is_found=count is None)
    assert isinstance(setup.model.attributes, MapAttributes)
    _fill(setup.model.attributes, old, start, setup.recipe)
    setup.model.head.copy_(start.class_shares)
    return setup


def with_attributes(setup: Setup, cache: TapCache, count: int, is_found: bool) -> Setup:
    """`setup` with a fresh interpreter of `count` attributes, which `cache` reads with from now on."""
    recipe = setup.recipe.model_copy(deep=True)
    recipe.interpreter.attributes = count
    if is_found:
        log.info(f"Clustering found {count} kinds of feature. Each becomes an attribute.")
    torch.manual_seed(recipe.seed)
    cache.model = build_model(recipe, setup.model.predictor, setup.train, len(setup.manifest.classes))
    return replace(setup, recipe=recipe, model=cache.model)


def _survey(network: MapAttributes, cache: TapCache, recipe: Recipe, classes: int, count: int | None) -> Start:
    random = torch.Generator().manual_seed(recipe.seed)
    predicted = cache.predicted
    batches = balanced_draws(predicted, min(IMAGES, 2 * len(predicted)), random).split(BATCH)
    for done, indices in enumerate(batches[:8]):
        network.follow(cache.taps(indices), 1 / (done + 1))
    means = [_joined(network, cache.taps(indices), recipe).mean(0).cpu() for indices in batches[:8]]
    padding = edge_effect(torch.stack(means).mean(0))
    cells = []
    owners = []
    for indices in track(batches, "Finding kinds of feature", len(batches)):
        features = _joined(network, cache.taps(indices), recipe).cpu()
        features = (features - padding).flatten(1, 2)
        # Drawn by energy, as the anchor places the maps, so that a small, odd thing is not lost in the background.
        energy = features.square().sum(2).flatten() + 1e-12
        drawn = torch.multinomial(energy, len(indices) * CELLS_PER_IMAGE, replacement=True, generator=random)
        cells.append(features.flatten(0, 1)[drawn])
        owners.append(predicted[indices][drawn // features.shape[1]])
    features = torch.cat(cells)
    most = max(96, 6 * classes, count or 0)
    # Each class is a smaller part of many, so what sets it apart explains less of the whole.
    least_gain = torch.inf if count else recipe.interpreter.least_gain / classes**0.5
    centres = find_centres(F.normalize(features), most, count or max(6, 2 * classes), least_gain, random)
    reach, members = (features @ centres.T).max(1)
    counts = (members * classes + torch.cat(owners)).bincount(minlength=len(centres) * classes).view(-1, classes)
    return Start(centres, F.normalize(counts + 1e-3, p=1), float(reach.mean()))


def edge_effect(usual: Tensor) -> Tensor:
    """What lying at the edge adds to a cell (h, w, D), from its `usual` features. It is no kind of feature."""
    rows, columns = (
        torch.arange(side).clamp(1, side - 2) if side > 2 else torch.arange(side) for side in usual.shape[:2]
    )
    return usual - usual[rows][:, columns]


def _scales(network: MapAttributes, recipe: Recipe) -> list[float]:
    """What each standardised tap is multiplied by, so that distances in the joined taps are the dictionary term's."""
    weights = tap_weights(network.taps, network.image_side, recipe.loss.dictionary)
    return [(weight / sum(weights) / tap.channels) ** 0.5 for weight, tap in zip(weights, network.taps, strict=True)]


def _joined(network: MapAttributes, taps: list[Tensor], recipe: Recipe) -> Tensor:
    """The dictionary's targets side by side, (N, h, w, D) on the finest grid."""
    parts = []
    for reader, tap, scale in zip(network.readers, taps, _scales(network, recipe), strict=True):
        target = reader.standardise(tap)
        target -= recipe.loss.dictionary.centre * target.mean((1, 2), keepdim=True)
        parts.append(resize_grid(scale * target, network.grid))
    return torch.cat(parts, 3)


def _fill(network: MapAttributes, measured: MapAttributes, start: Start, recipe: Recipe) -> None:
    """Make each attribute answer to its centre. `measured` has the taps' moments."""
    pieces = start.centres.to(network.homes.device).split([tap.channels for tap in network.taps], 1)
    for reader, old, piece, scale in zip(
        network.readers, measured.readers, pieces, _scales(network, recipe), strict=True
    ):
        reader.mean.copy_(old.mean)
        reader.square.copy_(old.square)
        if scale:
            reader.read.weight[1:] = SHARPNESS * scale * piece / reader.gain
            reader.hold_atoms(start.reach * piece / scale)
    network.homes.copy_(_homes(start.class_shares))


def _homes(class_shares: Tensor) -> Tensor:
    """Each attribute's class as a one-hot (J, C): the one with most of its cells, but that every class gets one."""
    from scipy.optimize import linear_sum_assignment

    homes = class_shares.argmax(1)
    attributes, classes = linear_sum_assignment(class_shares.numpy(), maximize=True)
    homes[attributes] = torch.from_numpy(classes)
    return F.one_hot(homes, class_shares.shape[1]).float()
