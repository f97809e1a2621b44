"""AM+PI for photos: redraw an image in the Fourier domain until an attribute's typical features stand out.

After MACO (Fel et al. 2023) and feature accentuation (Hamblin et al. 2024).
"""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.interpreter.attributes import MapAttributes
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import enlarge, resize_grid
from flint_cli.support.devices import runs_in_bf16

# In natural images, a wave's amplitude falls as about this power of its frequency.
FALL_OFF = 1.15
# Brightness, red against blue, and green against purple, each as far as photos vary in it.
COLOURS = torch.tensor([[0.56, 0.2, 0.04], [0.58, 0.0, -0.11], [0.58, -0.2, 0.07]])
PHOTO_RATE = 0.05
BLANK_RATE = 0.18
PHOTO_CONTRAST = 0.05
# How far the objective keeps to where the attribute fires. The rest counts a little, so that it can spread.
FOCUS = 0.8
SMALLEST_CROP = 0.7
NOISE = 0.02
# The weight of total variation, which keeps speckle out.
SMOOTHING = 3.0
# Maximised alone, φ draws whatever makes a location salient: eyes and snouts, for any attribute.
BLANK_VALUE_WEIGHT = 0.02
PHOTO_VALUE_WEIGHT = 0.25
# The dictionary's atoms start below this root mean square, and stay there if the recipe did not train them.
TRAINED_ATOM = 0.08
DIM = 0.3


def accentuate(model: Flint, pixels: Tensor, attributes: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The redrawn images (N, C, H, W), and the same for showing: dimmed where their attribute (N,) finds nothing."""
    # A photo needs accents, in the right place. A blank start has no right place, and is drawn from nothing.
    structure = (pixels.std((2, 3), keepdim=True).mean(1, keepdim=True) / PHOTO_CONTRAST).clamp_max(1)
    redrawn, pull = _redraw(model, pixels, attributes, steps, structure)
    opacity = 1 - structure * (1 - _opacity(model, redrawn, attributes, pull))
    return redrawn, (DIM * pixels).lerp(redrawn, opacity)


@torch.enable_grad()
def _redraw(model: Flint, pixels: Tensor, attributes: Tensor, steps: int, structure: Tensor) -> tuple[Tensor, Tensor]:
    """The new images (N, C, H, W), and how hard the gradient pulled at each pixel (N, 1, H, W).

    `structure` (N, 1, 1, 1) runs from 0 for a blank image to 1 for a photo.
    """
    pull = torch.ones_like(pixels[:, :1])
    if not steps:
        return pixels, pull
    rate = BLANK_RATE + (PHOTO_RATE - BLANK_RATE) * structure
    amplitudes = rate * _natural_amplitudes(*pixels.shape[2:]).to(pixels.device)
    colours = (COLOURS if pixels.shape[1] == 3 else torch.full((1, 1), 0.6)).to(pixels.device)
    start = pixels.logit(0.02)
    spectrum = pixels.new_zeros(*pixels.shape[:2], *amplitudes.shape[2:], 2, requires_grad=True)

    def picture() -> Tensor:
        waves = torch.fft.irfft2(torch.view_as_complex(spectrum) * amplitudes, pixels.shape[2:], norm="ortho")
        return (start + torch.einsum("dc,nchw->ndhw", colours, waves)).sigmoid()

    optimiser = torch.optim.Adam([spectrum], 1.0, betas=(0.8, 0.99), maximize=True)
    # One stream of crops for the whole batch, so that a picture does not depend on its company.
    chance = torch.Generator().manual_seed(0)
    in_bf16 = runs_in_bf16(lambda probe: model.attributes_of(probe).values, pixels[:1])
    for _ in range(steps):
        current = picture()
        with torch.autocast(pixels.device.type, torch.bfloat16) if in_bf16 else nullcontext():
            likeness = _likeness(model, _random_view(current, chance), attributes, structure)
        by_spectrum, by_pixel = torch.autograd.grad(likeness.sum(), (spectrum, current))
        spectrum.grad = _unit_mean(by_spectrum)
        optimiser.step()
        pull += _unit_mean(by_pixel.abs().sum(1, keepdim=True))
    return picture().detach(), pull


def _likeness(model: Flint, pixels: Tensor, attributes: Tensor, structure: Tensor) -> Tensor:
    """(N,): a little of log φ, and for each tap the cosine of the attribute's atom with the features where it fires."""
    taps = model.predictor.tapped(pixels)
    found = model.attributes(taps)
    rows = torch.arange(len(pixels))
    value_weight = BLANK_VALUE_WEIGHT + (PHOTO_VALUE_WEIGHT - BLANK_VALUE_WEIGHT) * structure.flatten()
    total = value_weight * (found.values[rows, attributes].float().clamp_min(0) + 1e-9).log()
    variation = pixels.diff(dim=2).abs().mean((1, 2, 3)) + pixels.diff(dim=3).abs().mean((1, 2, 3))
    total = total - SMOOTHING * variation
    if not isinstance(model.attributes, MapAttributes):
        return total
    own = _unit_mean(found.maps[rows, :, :, attributes].detach())
    focus = FOCUS * structure
    weights = 1 - focus + focus * own[..., None]
    for reader, tap in zip(model.attributes.readers, taps, strict=True):
        atoms = reader.atoms()[attributes]
        here = resize_grid(weights, (tap.shape[1], tap.shape[2]))
        features = (reader.standardise(tap.float()) * here).mean((1, 2))
        is_trained = atoms.square().mean(1).sqrt() > TRAINED_ATOM
        total = total + torch.where(is_trained, F.cosine_similarity(features, atoms), 0)
    return total


def _natural_amplitudes(height: int, width: int) -> Tensor:
    """A weight (H, W // 2 + 1) for each frequency, with a mean square of 1."""
    frequencies = torch.hypot(torch.fft.fftfreq(height)[:, None], torch.fft.rfftfreq(width))
    amplitudes = frequencies.clamp_min(2 / max(height, width)) ** -FALL_OFF
    return amplitudes / amplitudes.square().mean().sqrt()


def _random_view(pixels: Tensor, chance: torch.Generator) -> Tensor:
    """A noisy crop of `pixels` (N, C, H, W) at their size. Only real structure survives many of these."""
    height, width = pixels.shape[2:]
    zoom, down, across = torch.rand(3, generator=chance).tolist()
    share = SMALLEST_CROP + (1 - SMALLEST_CROP) * zoom
    rows = round(share * height)
    columns = round(share * width)
    # Half of the crops touch an edge, where marks often lie.
    top = round((height - rows) * min(max(2 * down - 0.5, 0), 1))
    left = round((width - columns) * min(max(2 * across - 0.5, 0), 1))
    view = F.interpolate(pixels[:, :, top : top + rows, left : left + columns], (height, width), mode="bilinear")
    return view + NOISE * torch.randn(pixels.shape[1:], generator=chance).to(pixels.device)


@torch.no_grad()
def _opacity(model: Flint, redrawn: Tensor, attributes: Tensor, pull: Tensor) -> Tensor:
    """(N, 1, H, W) in [0, 1]: low where the gradient was weak or the attribute does not fire."""
    reach = max(redrawn.shape[2:]) // 32
    opacity = _blurred(_unit_mean(pull), reach).clamp_max(1)
    maps = model.attributes_of(redrawn).maps
    if maps is None:
        return opacity.square()
    own = _blurred(enlarge(maps[torch.arange(len(maps)), :, :, attributes], redrawn.shape[2:]), reach)
    return opacity.sqrt() * (3 * own / own.amax((2, 3), keepdim=True).clamp_min(1e-12)).clamp_max(1)


def _blurred(planes: Tensor, reach: int) -> Tensor:
    return F.avg_pool2d(planes, 2 * reach + 1, 1, reach, count_include_pad=False)


def _unit_mean(values: Tensor) -> Tensor:
    """Each of `values` (N, ...) over its own mean magnitude."""
    return values / values.abs().mean(tuple(range(1, values.ndim)), keepdim=True).clamp_min(1e-30)
