"""AM+PI: activation maximisation with partial initialisation, a batch at a time."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.recipe import Ampi
from flint_cli.features.explain.matching import attribute_window, match_features
from flint_cli.interpreter.model import Flint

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
        start, result = match_features(model, pixels, attributes, real, steps(PHOTO_STEPS))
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
    window = attribute_window(model, pixels, attributes)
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
