"""AM+PI for photos: redraw a faded image until its features are distributed as they are where an attribute fires.

This is the idea of VITAL (Gorgun et al. 2025). Raising one activation alone draws what no photo would hold.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import listening
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import enlarge
from flint_cli.support.devices import average_pool

# How much of the image's contrast the start keeps, away from the attribute and on it.
START_CONTRAST = (0.3, 0.7)
# The change is a sum of grids. Each is so many times coarser than the image, and has a gain and a share of colour.
# The finest get little of either, for that is where speckle lives.
SCALES = ((1, 0.15, 0.0), (2, 0.7, 0.15), (4, 1.0, 0.4), (8, 1.0, 0.5), (16, 1.0, 0.6))
# How far a grid moves over all of the steps.
TRAVEL = 4.0
QUANTILES = 256
JITTER = 3
ACTIVATION_WEIGHT = 0.1


@torch.enable_grad()
def match_features(
    model: Flint, pixels: Tensor, attributes: Tensor, references: list[Tensor], steps: int
) -> tuple[Tensor, Tensor]:
    """The faded and the redrawn images (N, C, H, W). Each has an attribute (N,), and real `references` (n, C, H, W)."""
    size = pixels.shape[2:]
    with torch.no_grad():
        each = [_quantiles(model, *pair) for pair in zip(references, attributes, strict=True)]
        targets = [torch.stack(layer) for layer in zip(*each, strict=True)]
        away, on = START_CONTRAST
        start = 0.5 + (away + (on - away) * attribute_window(model, pixels, attributes)) * (pixels - 0.5)
    grids = [torch.zeros_like(F.avg_pool2d(pixels, coarser), requires_grad=True) for coarser, _, _ in SCALES]

    def picture() -> Tensor:
        logits = start.logit()
        for grid, (_, gain, colour) in zip(grids, SCALES, strict=True):
            logits = logits + gain * F.interpolate(grid.mean(1, keepdim=True).lerp(grid, colour), size, mode="bicubic")
        return logits.sigmoid()

    # One stream of chance for the whole batch, so that a picture does not depend on its company.
    chance = torch.Generator().manual_seed(0)
    velocities = [torch.zeros_like(grid) for grid in grids]
    for step in range(steps):
        top, left = torch.randint(2 * JITTER + 1, (2,), generator=chance).tolist()
        moved = F.pad(picture(), [JITTER] * 4, mode="reflect")[:, :, top : top + size[0], left : left + size[1]]
        layers, taps = _features(model, moved)
        values = model.attributes(taps).values.gather(1, attributes[:, None])
        loss = sum(_mismatch(layer, target, chance) for layer, target in zip(layers, targets, strict=True))
        loss = loss - ACTIVATION_WEIGHT * (values.clamp_min(0) + 1e-6).log().sum()
        rate = TRAVEL / steps * min(1, 2 * (1 - step / steps))
        for grid, velocity, gradient in zip(grids, velocities, torch.autograd.grad(loss, grids), strict=True):
            velocity.lerp_(gradient / gradient.square().mean((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-20), 0.3)
            grid.data -= rate * velocity.clamp(-2, 2)
    return start, picture().detach()


def attribute_window(model: Flint, pixels: Tensor, attributes: Tensor) -> Tensor:
    """(N, 1, H, W) from 0 to 1: where each image's attribute (N,) fires. One without a map fires everywhere."""
    maps = model.attributes_of(pixels).maps
    if maps is None:
        return torch.ones_like(pixels[:, :1])
    own = enlarge(maps[torch.arange(len(pixels)), :, :, attributes], pixels.shape[2:])
    return (2 * own / own.amax((2, 3), keepdim=True).clamp_min(1e-12)).clamp_max(1)


def _features(model: Flint, pixels: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The layers to match, and the taps among them, each (N, h, w, channels).

    The pixels and the first convolution at each resolution give the picture real colours and edges.
    """
    net = model.predictor.net
    outputs: dict[str, Tensor] = {}
    with listening(net, [name for name, one in net.named_modules() if isinstance(one, nn.Conv2d)], outputs.__setitem__):
        taps = model.predictor.tapped(pixels)
    first = {output.shape[2:]: output for output in reversed(outputs.values()) if len(output) == len(pixels)}
    # Matched one by one, the channels could mix into any hue. Their differences hold them to real ones.
    colours = torch.cat([pixels, 2 * (pixels - pixels.roll(1, 1))], 1)
    early = [colours, *(output for grid, output in first.items() if grid != (1, 1))]
    return [*(output.permute(0, 2, 3, 1) for output in early), *taps], taps


def _quantiles(model: Flint, references: Tensor, attribute: Tensor) -> list[Tensor]:
    """For each layer, its channels' quantiles (channels, QUANTILES) over the places where the attribute fires."""
    chance = torch.Generator().manual_seed(0)
    weights = attribute_window(model, references, attribute.expand(len(references))).cpu() ** 4 + 1e-9
    found = []
    for layer in _features(model, references)[0]:
        cells = average_pool(weights, (layer.shape[1], layer.shape[2])).flatten()
        drawn = layer.flatten(0, 2)[torch.multinomial(cells, 4 * QUANTILES, True, generator=chance)]
        found.append(drawn.T.float().sort(1).values.unflatten(1, (QUANTILES, 4)).mean(2))
    return found


def _mismatch(layer: Tensor, target: Tensor, chance: torch.Generator) -> Tensor:
    """The squared distance of a `layer` (N, h, w, channels) from the `target` quantiles, over their variance."""
    cells = layer.flatten(1, 2)
    drawn = cells[:, torch.randperm(max(cells.shape[1], QUANTILES), generator=chance)[:QUANTILES] % cells.shape[1]]
    variance = target.var(2).mean(1) + 0.01 * target.square().mean((1, 2)) + 1e-12
    return ((drawn.mT.sort(2).values - target).square().mean((1, 2)) / variance).sum()
