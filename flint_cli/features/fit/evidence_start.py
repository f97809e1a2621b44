"""Fitting evidence maps almost in closed form: a regression for the evidence, then clusters of where it lies."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.recipe import Recipe
from flint_cli.data.augment import balanced_draws
from flint_cli.features.fit.clusters import find_group_centres
from flint_cli.features.fit.evidence import match_bias, regress_logits
from flint_cli.features.fit.job import Setup
from flint_cli.features.fit.start import BATCH, IMAGES, edge_effect, with_attributes
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.interpreter.evidence_attributes import EVIDENCE_PACE, EvidenceAttributes
from flint_cli.support.distributed import from_rank_zero
from flint_cli.support.progress import track

CELLS = 40_000
FEWEST_CELLS_PER_CLASS = 1500
MEASURED_BATCHES = 8
DIMENSIONS = 64
# Those dimensions hold only part of the variance, of which a merge therefore loses a larger share.
GAIN_FACTOR = 1.6
# Parts lie at middle depth. The finest tap tells mostly edges, and the last mostly the class.
FINEST_WEIGHT = 0.4
LAST_WEIGHT = 0.25
# Scores differ by about this much between a cell's own attribute and one unlike it.
SHARPNESS = 60.0


@dataclass(frozen=True)
class _Found:
    """A fitted network's `state`, less its attributes: `centres` (J, D) in the joined taps, and `homes` (J,)."""

    state: dict[str, Tensor]
    centres: Tensor
    atoms: Tensor
    homes: Tensor


@torch.no_grad()
def start_from_evidence(setup: Setup, cache: TapCache, count: int | None) -> Setup:
    """A new interpreter for the same predictor, with `count` attributes or as many as the images call for."""
    measured = setup.model.attributes
    assert isinstance(measured, EvidenceAttributes)
    found = from_rank_zero(_survey(measured, cache, setup.recipe, count))
    setup = with_attributes(setup, cache, len(found.homes), is_found=count is None)
    network = setup.model.attributes
    assert isinstance(network, EvidenceAttributes)
    network.load_state_dict(found.state, strict=False)
    network.homes.copy_(F.one_hot(found.homes))
    widths = [tap.channels for tap in network.taps]
    pieces = (part.to(network.homes.device).split(widths, 1) for part in (found.centres, found.atoms))
    for reader, scale, centres, atoms in zip(network.readers, _scales(network), *pieces, strict=True):
        reader.read.weight[1:] = SHARPNESS * scale * centres / reader.gain
        reader.read.bias.zero_()
        if scale:
            reader.hold_atoms(atoms / scale)
    setup.model.head.copy_(network.homes)
    match_bias(setup.model, cache)
    return setup


def _survey(network: EvidenceAttributes, cache: TapCache, recipe: Recipe, count: int | None) -> _Found:
    random = torch.Generator().manual_seed(recipe.seed)
    batches = balanced_draws(cache.predicted, min(IMAGES, 2 * len(cache.labels)), random).split(BATCH)
    _measure_taps(network, cache, batches[:MEASURED_BATCHES])
    _fit_evidence(network, cache, batches[:MEASURED_BATCHES])
    groups = _draw_cells(network, cache, batches, recipe.loss.dictionary.centre, random)
    classes = len(groups)
    axes = _principal_axes(torch.cat([cells[::4] for cells in groups]))
    # Each class is a smaller part of many, so what sets it apart explains less of the whole.
    least_gain = torch.inf if count else GAIN_FACTOR * recipe.interpreter.least_gain / classes**0.5
    most = max(96 // classes, 12, 2 * (count or 0) // classes)
    directions = [F.normalize(cells @ axes) for cells in groups]
    found = find_group_centres(directions, most, count or classes, least_gain, random)
    centres = torch.cat(found) @ axes.T
    homes = torch.tensor([c for c, own in enumerate(found) for _ in own])
    reach = torch.cat([(cells @ centres[homes == c].T).amax(1) for c, cells in enumerate(groups)]).mean()
    shared = ("mean", "square", "edges", "spread", "evidence.weight", "evidence.bias")
    state = {key: value.cpu() for key, value in network.state_dict().items() if key.endswith(shared)}
    return _Found(state, centres, reach * centres, homes)


def _measure_taps(network: EvidenceAttributes, cache: TapCache, batches: tuple[Tensor, ...]) -> None:
    # The median, so that a mark in the corner of some images is not taken for the edge's own doing.
    medians = [[tap.median(0).values for tap in cache.taps(indices)] for indices in batches]
    edges = [edge_effect(torch.stack(tap).mean(0)).flatten() for tap in zip(*medians, strict=True)]
    network.edges.copy_(torch.cat(edges))
    for done, indices in enumerate(batches):
        for reader, tap in zip(network.readers, network.without_edges(cache.taps(indices)), strict=True):
            reader.follow(tap, 1 / (done + 1))


def _fit_evidence(network: EvidenceAttributes, cache: TapCache, batches: tuple[Tensor, ...]) -> None:
    """A typical cell is set to speak for no class. What all images share, such as a plain ground, is no evidence."""
    weights, spread = regress_logits(network.readers[-1], cache)
    network.spread.fill_(spread)
    network.evidence.weight.copy_(weights / spread / EVIDENCE_PACE)
    network.evidence.bias.zero_()
    cells = [network.linear_evidence(network.without_edges(cache.taps(indices))[-1]) for indices in batches]
    typical = torch.cat(cells).flatten(0, 2).median(0).values
    network.evidence.bias.copy_(-typical / EVIDENCE_PACE)


def _draw_cells(
    network: EvidenceAttributes, cache: TapCache, batches: tuple[Tensor, ...], centre: float, random: torch.Generator
) -> list[Tensor]:
    """For each class, cells (n, D) of the joined taps, less `centre` of their image's mean.

    They are drawn by the root of the class's evidence, so that a faint thing is not lost beside a strong one.
    """
    classes = network.homes.shape[1]
    area = network.grid[0] * network.grid[1]
    count = max(CELLS, FEWEST_CELLS_PER_CLASS * classes) // len(batches)
    predicted = cache.predicted
    found = []
    owners = []
    for indices in track(batches, "Finding kinds of feature", len(batches)):
        taps = network.without_edges(cache.taps(indices))
        evidence = network.evidence_maps(taps).flatten(1, 2).cpu()
        # The more classes there are, the more of the images belong to others, and hold nothing of this one.
        is_own = F.one_hot(predicted[indices], classes).bool()
        chances = (evidence.sqrt() + 1e-12) * torch.where(is_own, 1, (classes - 1) ** -2.0)[:, None]
        places, drawn_for = _draw(chances.flatten(0, 1), count, random)
        places = places.to(taps[0].device)
        parts = []
        for reader, tap, scale in zip(network.readers, taps, _scales(network), strict=True):
            cells = _cells_at(tap, places, network.grid)
            means = tap.mean((1, 2))[places // area]
            parts.append(scale * (reader.standardise(cells) - centre * reader.standardise(means)))
        found.append(torch.cat(parts, 1).cpu())
        owners.append(drawn_for)
    every = torch.cat(found)
    return [every[torch.cat(owners) == c] for c in range(classes)]


def _draw(chances: Tensor, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """The rows (n,) and columns (n,) of `count` draws by `chances` (P, C), and of each column's likeliest."""
    classes = chances.shape[1]
    drawn = torch.multinomial(chances.flatten(), count, replacement=True, generator=random)
    return torch.cat([drawn // classes, chances.argmax(0)]), torch.cat([drawn % classes, torch.arange(classes)])


def _cells_at(tap: Tensor, places: Tensor, grid: tuple[int, int]) -> Tensor:
    """Rows (n, channels) of `tap` (N, h, w, channels) as if enlarged to `grid`, at its flat `places` (n,)."""
    count, height, width, channels = tap.shape
    images, rows, columns = torch.unravel_index(places, (count, *grid))
    down = ((rows + 0.5) * height / grid[0] - 0.5).clamp(0, height - 1)
    across = (columns + 0.5) * width / grid[1] - 0.5
    # With the images one below another, a single lookup serves them all.
    spots = torch.stack([(across + 0.5) / width, (images * height + down + 0.5) / (count * height)], 1) * 2 - 1
    column = tap.reshape(1, count * height, width, channels).permute(0, 3, 1, 2)
    return F.grid_sample(column, spots[None, None], padding_mode="border", align_corners=False)[0, :, 0].T


def _principal_axes(cells: Tensor) -> Tensor:
    """The directions (D, d) that hold most of `cells` (n, D). Clusters are steadier there, and quicker to find."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return torch.svd_lowrank(cells, min(DIMENSIONS, *cells.shape), niter=4)[2]


def _scales(network: EvidenceAttributes) -> list[float]:
    """What each standardised tap is multiplied by when the taps are joined."""
    weights = [float(tap.cells > 1) for tap in network.taps]
    weights[-1] = LAST_WEIGHT
    weights[network.finest] = FINEST_WEIGHT
    return [(weight / sum(weights) / tap.channels) ** 0.5 for weight, tap in zip(weights, network.taps, strict=True)]
