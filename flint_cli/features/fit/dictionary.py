"""The terms that joint training adds, as it has no closed-form start to make the attributes stand for things."""

import torch
from torch import Tensor

from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Dictionary
from flint_cli.interpreter.reader import GridNetwork
from flint_cli.interpreter.regions import resize_grid, unusualness
from flint_cli.support.distributed import global_mean

# Cells this many pixels apart lie behind three or more halvings, deep enough to hold parts and not just edges.
DEEP_CELL_PIXELS = 8


def dictionary_loss(
    network: GridNetwork, shares: Tensor, salience: Tensor, taps: list[Tensor], side: int, settings: Dictionary
) -> Tensor:
    """`dictionary_error` over the `taps` (N, h', w', channels) of images that are `side` pixels wide."""
    errors = []
    for reader, tap, weight in zip(network.readers, taps, tap_weights(network.taps, side, settings), strict=True):
        if weight:
            target = reader.standardise(tap.detach().float())
            target -= settings.centre * target.mean((1, 2), keepdim=True)
            errors.append(weight * dictionary_error(shares, salience, target))
    return torch.stack(errors).sum()


def tap_weights(taps: list[Tap], image_side: int, settings: Dictionary) -> list[float]:
    """How much each tap counts; a tap with no grid counts nothing.

    Parts lie at middle depth. In a deep net on large photos the last tap tells only the object from its
    surroundings, and in a shallow net on small images the finest one tells only edges. A few prototypes
    explain far less of a deep net's features, so its taps together count more.
    """
    weights = [1.0 if tap.cells > 1 else 0.0 for tap in taps]
    finest = max(range(len(taps)), key=lambda i: taps[i].cells)
    total = 1.0
    if image_side / max(taps[finest].grid) >= DEEP_CELL_PIXELS:
        last = max(i for i, weight in enumerate(weights) if weight)
        weights[last] = settings.deep_last_tap
        total = settings.deep_gain
    else:
        weights[finest] = settings.shallow_finest_tap
    return [weight / sum(weights) * total for weight in weights]


def dictionary_error(shares: Tensor, salience: Tensor, target: Tensor) -> Tensor:
    """Soft k-means: the squared distance of `target` (N, h', w', channels) from its prototypes' means.

    Distances are averaged by `shares` (N, h, w, K), and locations by `salience` (N, h, w, 1), which gets no
    gradient. A blend of the means would fit better, but would reward prototypes for overlapping.
    """
    grid = (target.shape[1], target.shape[2])
    portions = resize_grid(shares * _location_weights(salience.detach()), grid).flatten(0, 2)
    rows = target.flatten(0, 2)
    totals = portions.T @ rows
    sizes = portions.sum(0)
    means = global_mean(totals.detach()) / global_mean(sizes.detach()).clamp_min(1e-6)[:, None]
    # |t - m|² expanded, so that no tensor is as large as locations x prototypes x channels.
    squares = portions.detach().sum(1) @ rows.square().sum(1) + sizes @ means.square().sum(1)
    return (squares - 2 * (totals * means).sum()) / rows.numel()


def anchor(salience: Tensor, energy: Tensor) -> Tensor:
    """The divergence, over locations, of `salience` from a tap's `energy`, both (N, h, w, 1).

    A deep layer sees far, so fidelity is as well served by a map beside a part as by one on it. This moves
    the maps onto what the finest tap finds unusual.
    """
    target = _location_weights(unusualness(energy))
    return (target * ((target + 1e-3) / (_location_weights(salience) + 1e-3)).log()).mean()


def _location_weights(salience: Tensor) -> Tensor:
    """A map (N, h, w, 1) scaled to average 1 in each image."""
    return salience / salience.mean((1, 2), keepdim=True).clamp_min(1e-8)
