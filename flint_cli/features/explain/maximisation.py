"""AM+PI: activation maximisation with partial initialisation, a batch at a time."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import listening
from flint_cli.config.recipe import Ampi
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import enlarge
from flint_cli.support.devices import average_pool

# The brightnesses to try outside the attribute's region. Any brighter, and the region would not stand out.
DIMS = (0.3, 0.45, 0.6)
# Below this share of its value on the source image, an attribute counts as lost.
LOST = 0.15
DETAIL_STEPS = 24
PHOTO_STEPS = 30
PAPER_STEPS = 600
PAPER_ROUNDS = 12
# Smaller images hold one thing, and leave no room to draw its typical parts around it.
PHOTO_SIDE = 64
# The most that the detail objective may add to or take from a pixel.
REACH = 0.45
DETAIL_SIDE = 56
# How much of a photo's contrast the start keeps, away from the attribute and on it.
START_CONTRAST = (0.3, 0.7)
# The change is a sum of grids. Each is so many times coarser than the image, and has a gain and a share of colour.
# The finest get little of either, for that is where speckle lives.
SCALES = ((1, 0.15, 0.0), (2, 0.7, 0.15), (4, 1.0, 0.4), (8, 1.0, 0.5), (16, 1.0, 0.6))
# How far a grid moves over all of the steps.
TRAVEL = 4.0
QUANTILES = 256
JITTER = 3
ACTIVATION_WEIGHT = 0.1


@dataclass(frozen=True)
class Amplified:
    """An AM+PI picture (C, H, W) in [0, 1], with φ_j at its start and at its end."""

    pixels: Tensor
    before: float
    after: float
    failed: bool


def maximise(
    model: Flint, pixels: Tensor, attributes: Tensor, settings: Ampi, references: list[Tensor] | None = None
) -> list[Amplified]:
    """For each image (N, C, H, W), maximise its attribute in `attributes` (N,). Images do not affect each other.

    `references` has for each some real images (n, C, H, W) that show its attribute. Without them it is its own.
    """
    attributes = attributes.to(pixels.device)
    has_gradients = model.predictor.passes_gradients(pixels[:1])

    def steps(usual: int) -> int:
        return (settings.steps or usual) if has_gradients else 0

    if settings.objective == "paper":
        start, result = _paper(model, pixels, attributes, settings, steps(PAPER_STEPS))
    elif settings.objective == "readable" and min(pixels.shape[2:]) > PHOTO_SIDE:
        real = references or list(pixels.split(1))
        start, result = _match_features(model, pixels, attributes, real, steps(PHOTO_STEPS))
    else:
        start, result = _detailed(model, pixels, attributes, steps(DETAIL_STEPS))
    with torch.no_grad():
        source, before, after = (activation(model, x, attributes).cpu() for x in (pixels, start, result))
    # It has failed if it does not excite the attribute more than the start did, or has lost it.
    failed = ~((after > 1.01 * before + 1e-6) & (after >= LOST * source))
    return list(map(Amplified, result.clamp(0, 1).cpu(), before.tolist(), after.tolist(), failed.tolist()))


def activation(model: Flint, pixels: Tensor, attributes: Tensor) -> Tensor:
    """φ_j (N,), with each image's own j."""
    return model.attributes_of(pixels).values.gather(1, attributes[:, None])[:, 0]


def paper_objective(model: Flint, x: Tensor, attributes: Tensor, settings: Ampi) -> Tensor:
    """λ_φ·φ_j(x) − λ_tv·TV(x) − λ_bound·B(x), per image, for normalised inputs `x` (N, C, H, W)."""
    value = activation(model, x * model.predictor.std + model.predictor.mean, attributes)
    variation = x.diff(dim=2).abs().mean((1, 2, 3)) + x.diff(dim=3).abs().mean((1, 2, 3))
    outside = (x.abs() * ((x < settings.limits[0]) | (x > settings.limits[1]))).mean((1, 2, 3))
    return settings.activation * value - settings.variation * variation - settings.bound * outside


@torch.enable_grad()
def _paper(model: Flint, pixels: Tensor, attributes: Tensor, settings: Ampi, steps: int) -> tuple[Tensor, Tensor]:
    start = settings.start * model.predictor.normalise(pixels)
    x = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([x], maximize=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.05 / 2 ** (step * PAPER_ROUNDS // steps)
        (x.grad,) = torch.autograd.grad(paper_objective(model, x, attributes, settings).sum(), x)
        optimiser.step()
    mean, std = model.predictor.mean, model.predictor.std
    return start * std + mean, x.detach() * std + mean


@torch.no_grad()
def _lit_start(model: Flint, pixels: Tensor, attributes: Tensor) -> tuple[Tensor, Tensor]:
    """The images (N, C, H, W), dimmed but for where the attribute fires, and that window (N, 1, H, W)."""
    window = _window(model, pixels, attributes)
    source = activation(model, pixels, attributes)
    undimmed = pixels * window if model.has_maps else torch.zeros_like(pixels)
    # An attribute that needs its surroundings dies in the dark, and leaves no gradient to follow.
    lit = undimmed.lerp(pixels, DIMS[0])
    for dim in DIMS[1:]:
        lost = activation(model, lit, attributes) < LOST * source
        if not lost.any():
            break
        lit[lost] = undimmed.lerp(pixels, dim)[lost]
    return lit, window


@torch.enable_grad()
def _detailed(model: Flint, pixels: Tensor, attributes: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Where the attribute fires in the dim copy, add bounded, smooth detail that excites it.

    Steps are normalised per image, so φ's scale does not matter and no weight needs tuning.
    """
    size, (lit, window) = pixels.shape[2:], _lit_start(model, pixels, attributes)
    scale = min(DETAIL_SIDE / max(size), 0.75)
    detail = pixels.new_zeros(*pixels.shape[:2], *(max(round(side * scale), 2) for side in size), requires_grad=True)

    def picture() -> Tensor:
        # Mostly brightness: free colour is where the speckle of adversarial noise lives.
        toned = torch.lerp(detail, detail.mean(1, keepdim=True), 0.6)
        return (lit + REACH * window * F.interpolate(toned, size, mode="bilinear").tanh()).clamp(0, 1)

    velocity = torch.zeros_like(detail)
    pace = max(max(size) // 64, 1)
    for step in range(steps):
        # Jitter rewards only what survives a small move, as real structure does.
        moved = picture().roll(((step % 3 - 1) * pace, (step // 3 % 3 - 1) * pace), (2, 3))
        (gradient,) = torch.autograd.grad(activation(model, moved, attributes).sum(), detail)
        with torch.no_grad():
            gradient = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-30)
            velocity.lerp_(gradient, 0.4)
            detail += velocity * (16 / steps)
    return lit, picture().detach()


@torch.enable_grad()
def _match_features(
    model: Flint, pixels: Tensor, attributes: Tensor, references: list[Tensor], steps: int
) -> tuple[Tensor, Tensor]:
    """The faded and the redrawn images (N, C, H, W). Each has an attribute (N,), and real `references` (n, C, H, W).

    A photo is redrawn until its features are distributed as they are where the attribute fires. This is the idea of
    VITAL (Gorgun et al. 2025). Raising one activation alone draws what no photo would hold.
    """
    size = pixels.shape[2:]
    with torch.no_grad():
        each = [_quantiles(model, *pair) for pair in zip(references, attributes, strict=True)]
        targets = [torch.stack(layer) for layer in zip(*each, strict=True)]
        away, on = START_CONTRAST
        start = 0.5 + (away + (on - away) * _window(model, pixels, attributes)) * (pixels - 0.5)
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


def _window(model: Flint, pixels: Tensor, attributes: Tensor) -> Tensor:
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
    weights = _window(model, references, attribute.expand(len(references))).cpu() ** 4 + 1e-9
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
