"""The loss terms of map attributes: the dictionary, which makes them look different, and the anchor."""

from torch import Tensor

from flint_cli.classifiers.taps import Tap
from flint_cli.config.training import Dictionary
from flint_cli.interpreter.regions import box_blur, resize_grid

# Cells this many pixels apart lie behind three or more halvings, deep enough to hold parts and not just edges.
DEEP_CELL_PIXELS = 8


def held_between_classes(shares: Tensor, homes: Tensor, across: float) -> Tensor:
    """`shares` (N, h, w, J) as they are, with only `across` of the gradient that moves them between classes.

    `homes` (J, C) gives each attribute's class. Which class a location speaks for is left to the fidelity
    term, and the dictionary decides which of that class's attributes does the speaking.
    """
    totals = shares @ homes + 1e-6
    return shares * ((totals.detach() / totals) ** (1 - across) @ homes.T)


def tap_weights(taps: list[Tap], image_side: int, settings: Dictionary) -> list[float]:
    """How much each tap counts; a tap with no grid counts nothing.

    Parts lie at middle depth. In a deep net on large photos the last tap tells only the object from its
    surroundings, and in a shallow net on small images the finest one tells only edges. A few atoms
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


def dictionary_error(shares: Tensor, salience: Tensor, atoms: Tensor, target: Tensor) -> Tensor:
    """The squared distance of `target` (N, h', w', channels) from the `atoms` (J, channels) of the attributes there.

    Distances are averaged by `shares` (N, h, w, J), and locations by `salience` (N, h, w, 1), which gets no
    gradient. A blend of atoms would fit better, but would reward attributes for overlapping.
    """
    grid = (target.shape[1], target.shape[2])
    weights = location_weights(salience.detach())
    portions = resize_grid(shares * weights, grid).flatten(0, 2)
    weights = resize_grid(weights, grid).flatten(0, 2)
    rows = target.flatten(0, 2)
    # |t - a|² expanded, so that no tensor is as large as locations x attributes x channels.
    sizes = weights[:, 0] @ rows.square().sum(1) + portions.sum(0) @ atoms.square().sum(1)
    return (sizes - 2 * ((portions.T @ rows) * atoms).sum()) / rows.numel()


def location_weights(salience: Tensor) -> Tensor:
    """A map (N, h, w, 1) scaled to average 1 in each image."""
    return salience / salience.mean((1, 2), keepdim=True).clamp_min(1e-8)


def anchor(salience: Tensor, energy: Tensor) -> Tensor:
    """The divergence, over locations, of `salience` from a tap's `energy`, both (N, h, w, 1).

    A deep layer sees far, so fidelity is as well served by a map beside a part as by one on it. This moves
    the maps onto what the finest tap finds unusual.
    """
    target = location_weights(unusualness(energy))
    return (target * ((target + 1e-3) / (location_weights(salience) + 1e-3)).log()).mean()


def unusualness(energy: Tensor) -> Tensor:
    """A tap's `energy` (N, h, w, 1), smoothed. The power favours the most unusual, such as a small mark."""
    energy = energy**1.5
    return energy + box_blur(energy)
