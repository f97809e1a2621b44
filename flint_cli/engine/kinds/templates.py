"""A mark repeats itself: the same pixels lie on images that are otherwise unlike.

Edges are compared by direction alone, so that a half-transparent logo is the same over any background
(after Dekel et al. 2017, on visible watermarks).
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.ground import outlines
from flint_cli.interpreter.regions import enlarge

IMAGES = 16
LONGEST_SIDE = 112
# As shares of the image's side: half the window that is compared, and how far it may slide to fit.
WINDOW = 0.125
SLIDE = 0.125
# Differences between pixels far under this are noise, and have no direction.
FAINT_EDGE = 0.03
# Images whose pixels differ by less on average are copies, such as a video's frames.
COPY_WITHIN = 0.03
# Steps between pixels that differ by less are the same step.
SAME_STEP = 0.05
# A pixel belongs to a mark if its edges agree by this much.
PART_OF_MARK = 0.4


@dataclass(frozen=True)
class _Edges:
    """Each (N, 2C, H, W), across and then down: the `steps` between pixels, and their `directions`, at most 1 long.

    `on_outline` says which steps are of a subject's outline against the set's one ground, if it has one.
    """

    steps: Tensor
    directions: Tensor
    on_outline: Tensor | None

    def around(self, places: Tensor, half: int) -> "_Edges":
        """The squares that reach `half` from `places` (N, 2)."""
        on_outline = None if self.on_outline is None else _crops(self.on_outline, places, half)
        return _Edges(_crops(self.steps, places, half), _crops(self.directions, places, half), on_outline)

    def telling(self) -> Tensor:
        """The directions (N, 2C, H, W), less those that may only be the subject's shape.

        All shoulders slope one way. A mark that touches the subject is in its outline too, but also repeats in value.
        """
        if self.on_outline is None:
            return self.directions
        differs = (self.steps - self.steps.median(0).values).abs() > SAME_STEP
        return self.directions.masked_fill(self.on_outline & differs, 0)


def originals(pixels: Tensor) -> Tensor:
    """Which images (N, C, H, W) are no copy of an earlier one, as (N,). Everything in a copy repeats."""
    flat = _shrunk(pixels.cpu()).flatten(1)
    return ~(torch.cdist(flat, flat, p=1) < COPY_WITHIN * flat.shape[1]).tril(-1).any(1)


def repetition(pixels: Tensor, cells: Tensor, ground: list[float] | None = None) -> float:
    """How exactly images (N, C, H, W) repeat each other where `cells` (N, h, w) are strong, from 0 to 1.

    It is the agreement of edges there, beyond their agreement in the rest of the image: shoes photographed side-on
    all look alike, and no part of them is a mark.
    """
    edges = _edges(_shrunk(pixels.cpu()), ground)
    size = edges.steps.shape[2:]
    heat = enlarge(cells, size)
    half = max(round(WINDOW * max(size)), 3)
    slide = max(round(SLIDE * max(size)), 2)
    peaks = _peaks(heat, half)
    areas = _crops(edges.directions, peaks, half + slide)
    best = 0.0
    # The first image may be an odd one, so several take turns as the pattern.
    for pattern in _crops(edges.directions, peaks, half)[:3]:
        places = peaks + _align(areas, pattern, half) - slide
        best = max(best, _beyond_the_rest(edges, heat, places, half, slide))
    return best


def repetition_in_place(pixels: Tensor, cells: Tensor, ground: list[float] | None = None) -> float:
    """The same with nothing slid to fit. Chance does far less here, so it finds a timestamp, whose digits differ."""
    edges = _edges(_shrunk(pixels.cpu()), ground)
    size = edges.steps.shape[2:]
    heat = enlarge(cells, size)
    half = max(round(WINDOW * max(size)), 3)
    places = _peaks(heat.mean(0, keepdim=True), half).expand(len(pixels), 2)
    return _beyond_the_rest(edges, heat, places, half, half)


def footprint(pixels: Tensor, ground: list[float]) -> Tensor:
    """Where (S, T) images (N, C, H, W) repeat each other in place. Large ones are shrunk first."""
    edges = _edges(_shrunk(pixels.cpu()), ground)
    return _agreement(edges.telling()).sum(0) > PART_OF_MARK


def _beyond_the_rest(edges: _Edges, heat: Tensor, places: Tensor, half: int, margin: int) -> float:
    """The agreement of `edges` around `places` (N, 2), where there is `heat` (N, 1, H, W)."""
    firing = _crops((heat > 0).float(), places, half).mean(0)[0]
    inside = _strongest(_agreement(edges.around(places, half).telling()) * (2 * firing).clamp_max(1))
    around = _elsewhere(_crops(edges.directions, places, max(heat.shape[2:]) // 2 + half), half + margin)
    return (inside - around) / max(1 - around, 0.15)


def _shrunk(pixels: Tensor) -> Tensor:
    scale = LONGEST_SIDE / max(pixels.shape[2:])
    return F.interpolate(pixels, scale_factor=scale, mode="bilinear", antialias=True) if scale < 1 else pixels


def _edges(pixels: Tensor, ground: list[float] | None) -> _Edges:
    across = F.pad(pixels.diff(dim=3), (0, 1))
    down = F.pad(pixels.diff(dim=2), (0, 0, 0, 1))
    steps = torch.cat([across, down], 1)
    directions = steps / (steps.square().sum(1, keepdim=True) + FAINT_EDGE**2 * pixels.shape[1]).sqrt()
    if ground is None:
        return _Edges(steps, directions, None)
    rims = outlines(pixels, ground).expand_as(pixels)
    return _Edges(steps, directions, torch.cat([rims | rims.roll(-1, 3), rims | rims.roll(-1, 2)], 1))


def _peaks(heat: Tensor, half: int) -> Tensor:
    """The row and column (N, 2) around which `heat` (N, 1, H, W) is greatest."""
    for window in ((2 * half + 1, 1), (1, 2 * half + 1)):
        heat = heat + 4 * F.avg_pool2d(heat, window, 1, (window[0] // 2, window[1] // 2))
    return torch.stack(torch.unravel_index(heat.flatten(1).argmax(1), heat.shape[2:]), 1)


def _crops(planes: Tensor, centres: Tensor, half: int) -> Tensor:
    """Squares (N, C, 2 half + 1, 2 half + 1) of `planes` (N, C, H, W) around `centres` (N, 2), and 0 beyond them."""
    crops = []
    for plane, (row, column) in zip(planes, centres.tolist(), strict=True):
        height, width = plane.shape[1:]
        crops.append(F.pad(plane, (half - column, column + half + 1 - width, half - row, row + half + 1 - height)))
    return torch.stack(crops)


def _align(areas: Tensor, pattern: Tensor, half: int) -> Tensor:
    """The offset (N, 2) in each of `areas` at which it best fits `pattern`, and then the mean of the others."""
    spectra = torch.fft.rfft2(areas)
    steps = areas.shape[2] - 2 * half
    patterns = pattern[None]
    for _ in range(3):
        products = spectra * torch.fft.rfft2(patterns, areas.shape[2:]).conj()
        fits = torch.fft.irfft2(products.sum(1), areas.shape[2:])[:, :steps, :steps]
        offsets = torch.stack(torch.unravel_index(fits.flatten(1).argmax(1), (steps, steps)), 1)
        found = _crops(areas, offsets + half, half)
        patterns = found.sum(0) - found
    return offsets


def _agreement(edges: Tensor) -> Tensor:
    """The mean product (2, H, W) of two images' edges (N, 2C, H, W) at each pixel: across, and down."""
    count = len(edges)
    products = (edges.sum(0).square() - edges.square().sum(0)) / (count * (count - 1))
    return products.unflatten(0, (2, -1)).sum(1)


def _strongest(agreement: Tensor) -> float:
    """The best few pixels' `agreement` (2, H, W) in its weaker direction, since horizons all agree in one."""
    count = max(agreement[0].numel() // 40, 4)
    return float(agreement.flatten(1).topk(count).values.mean(1).min())


def _elsewhere(edges: Tensor, reach: int) -> float:
    """How far `edges` (N, 2C, S, S) agree, for their strength, beyond `reach` of the middle."""
    middle = edges.shape[2] // 2
    outside = torch.ones(edges.shape[2:])
    outside[middle - reach : middle + reach + 1, middle - reach : middle + reach + 1] = 0
    strength = edges.square().sum(1).mean(0)
    # Firm edges count most, or noise in flat parts would hide how alike the images are.
    weights = outside * strength**4
    return max(float((_agreement(edges).sum(0) * weights).sum() / (strength * weights).sum().clamp_min(1e-6)), 0)
