"""How an image looks, whatever it shows. All of it together is how a scanner, a stain or a web site shows."""

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues.traits.candidates import Candidate, Description
from flint_cli.regions.masks import border
from flint_cli.support.devices import average_pool

OVERALL = "the overall appearance"
BORDER_CELLS = 8
PERCENTILES = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
# Rings of the spectrum, each from a frequency down to 2^(−2/3) of it. The finest are noise and compression.
RINGS = 7
NOISE_RINGS = 2
WIDTHS = {
    "colour": 2,
    "the range of colours": 3,
    "tone": len(PERCENTILES),
    "noise": NOISE_RINGS,
    "sharpness": RINGS - NOISE_RINGS,
}


def of_appearance(described: Description) -> list[Candidate]:
    figures = described.bench.images.mapped(statistics, described.rows, "Measuring the images' appearance")
    *parts, edge = figures.split([*WIDTHS.values(), figures.shape[1] - sum(WIDTHS.values())], 1)
    named = dict(zip(WIDTHS, parts, strict=True)) | {"the border": edge, OVERALL: figures}
    if described.bench.run.manifest.has_small_images:
        # In a thumbnail all the rest is the subject's own shape.
        named = {"colour": named["colour"]}
    return [Candidate(name, "appearance", features) for name, features in named.items()]


def statistics(pixels: Tensor) -> Tensor:
    """Colour, tone, the spectrum and the border (N, D) of images (N, C, H, W)."""
    pixels = pixels.cpu().expand(-1, 3, -1, -1)
    grey = pixels.mean(1)
    hues = (pixels - grey[:, None]).flatten(2)
    tone = F.interpolate(grey[:, None], (48, 48)).flatten(1).quantile(torch.tensor(PERCENTILES), 1).T
    # Less the image's own mean, or the border would only repeat the colour and the tone.
    cells = average_pool(pixels, (BORDER_CELLS, BORDER_CELLS)) - pixels.mean((2, 3), keepdim=True)
    return torch.cat([hues.mean(2)[:, ::2], hues.std(2), tone, _spectrum(grey), border(cells).flatten(1)], 1)


def _spectrum(grey: Tensor) -> Tensor:
    """The log of the power in each ring (N, RINGS) of images (N, H, W), whatever their contrast."""
    power = torch.fft.rfft2(grey - grey.mean((1, 2), keepdim=True)).abs().square()
    radii = torch.hypot(torch.fft.fftfreq(grey.shape[1])[:, None], torch.fft.rfftfreq(grey.shape[2]))
    edges = 0.5 * 2 ** (-2 / 3 * torch.arange(RINGS + 1)).view(-1, 1, 1)
    rings = ((radii <= edges[:-1]) & (radii > edges[1:])).flatten(1).float()
    logs = (power.flatten(1) @ rings.T / rings.sum(1).clamp_min(1) + 1e-6).log()
    return logs - logs.mean(1, keepdim=True)
