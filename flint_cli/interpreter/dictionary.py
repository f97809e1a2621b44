"""The local dictionary: the loss term that makes a class's attributes stand for things that look different."""

from torch import Tensor

from flint_cli.classifiers.taps import Tap
from flint_cli.interpreter.attributes import resize_grid
from flint_cli.training.losses import location_weights

DEEP_CELL_PIXELS = 8
DEEP_TOTAL = 5


def held_between_classes(shares: Tensor, homes: Tensor, across: float) -> Tensor:
    """`shares` (N, h, w, J) as they are, with only `across` of the gradient that moves them between classes.

    `homes` (J, C) gives each attribute's class. Which class a location speaks for is left to the fidelity
    term, and the dictionary decides which of that class's attributes does the speaking.
    """
    totals = shares @ homes + 1e-6
    return shares * ((totals.detach() / totals) ** (1 - across) @ homes.T)


def tap_weights(taps: list[Tap], image_side: int) -> list[float]:
    """How much each tap counts; a tap with no grid counts nothing.

    Parts lie at middle depth. In a deep net on large photos the last tap tells only the object from its
    surroundings, and in a shallow net on small images the finest one tells only edges. A few atoms
    explain far less of a deep net's features, so its taps together count more.
    """
    weights = [float(tap.cells > 1) for tap in taps]
    finest = max(range(len(taps)), key=lambda i: taps[i].cells)
    deep = image_side / max(taps[finest].grid) >= DEEP_CELL_PIXELS
    if deep:
        weights[max(i for i, weight in enumerate(weights) if weight)] = 0.1
    else:
        weights[finest] = 0.5
    return [weight / sum(weights) * (DEEP_TOTAL if deep else 1) for weight in weights]


def dictionary_error(shares: Tensor, salience: Tensor, atoms: Tensor, target: Tensor) -> Tensor:
    """The squared distance of `target` (N, h', w', channels) from the `atoms` (J, channels) of the attributes there.

    Distances are averaged by `shares` (N, h, w, J), and locations by `salience` (N, h, w, 1), which gets no
    gradient. A blend of atoms would fit better, but would reward attributes for overlapping.
    """
    weights, grid = location_weights(salience.detach()), (target.shape[1], target.shape[2])
    portions, weights = (resize_grid(x, grid).flatten(0, 2) for x in (shares * weights, weights))
    rows = target.flatten(0, 2)
    # |t - a|² expanded, so that no tensor is as large as locations x attributes x channels.
    sizes = weights[:, 0] @ rows.square().sum(1) + portions.sum(0) @ atoms.square().sum(1)
    return (sizes - 2 * ((portions.T @ rows) * atoms).sum()) / rows.numel()
