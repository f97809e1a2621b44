"""A mark repeats itself: the same pixels lie on images that are otherwise unlike.

Edges are compared by direction alone, so that a half-transparent logo is the same over any background
(after Dekel et al. 2017, on visible watermarks).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage, signal
from torch import Tensor

from flint_cli.data.appearance import outlines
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
# Parts of real things agree by up to about 0.45 once aligned, and 0.15 in place.
LEAST_AGREEMENT = 0.55
LEAST_AGREEMENT_IN_PLACE = 0.28
# Outlines against a plain background agree far more, and so does a mark there.
PLAIN_BACKGROUND_ADDS = 0.22
# Where all images share the background, the subject's outline is left out, and less is needed.
ONE_BACKGROUND_ADDS = 0.18
# A thing that fits images without it by over this share of its fit to its own is what all the images show.
MOST_IN_OTHERS = 0.5
# A mark's footprint starts where edges agree by this share of their best, and spreads to where they agree by that.
SURE_EDGE = 0.6
FAINT_AGREEMENT = 0.25


@dataclass(frozen=True)
class Repetition:
    """A thing that images repeat: its `masks` (N, 1, H, W), which images `have` it (N,), and its grey `pattern`."""

    masks: Tensor
    have: Tensor
    pattern: Tensor


@dataclass(frozen=True)
class _Edges:
    """Each (N, 2C, H, W), across and then down: the `steps` between pixels, and their `directions`, at most 1 long.

    `on_outline` says which steps are of a subject's outline against the set's one background, if it has one.
    """

    steps: Tensor
    directions: Tensor
    on_outline: Tensor | None

    def first(self, count: int) -> "_Edges":
        on_outline = None if self.on_outline is None else self.on_outline[:count]
        return _Edges(self.steps[:count], self.directions[:count], on_outline)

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


def find_repetition(
    pixels: Tensor, cells: Tensor, lacking: Callable[[], Tensor], background: list[float] | None, is_regular: bool
) -> Repetition | None:
    """What images (N, C, H, W) repeat where `cells` (N, h, w) are strong, if anything. The first `IMAGES` decide.

    It is judged by the agreement of edges there, beyond their agreement in the rest of the image: shoes photographed
    side-on all look alike, and no part of them is a mark. `lacking` gives images (M, C, H, W) without the thing.
    """
    small = _shrunk(pixels.cpu())
    edges = _edges(small, background)
    heat = enlarge(cells, small.shape[2:])
    half = max(round(WINDOW * max(small.shape[2:])), 3)
    slide = max(round(SLIDE * max(small.shape[2:])), 2)
    stricter = ONE_BACKGROUND_ADDS if background else PLAIN_BACKGROUND_ADDS if is_regular else 0

    def score(places: Tensor, margin: int) -> float:
        return _beyond_the_rest(edges.first(IMAGES), heat[:IMAGES], places[:IMAGES], half, margin)

    # Chance does far less in one fixed place, so this finds a timestamp, whose digits differ.
    places = _peaks(heat[:IMAGES].mean(0, keepdim=True), half).expand(len(pixels), 2)
    if score(places, half) < LEAST_AGREEMENT_IN_PLACE + stricter:
        peaks = _peaks(heat, half)
        areas = _crops(edges.directions, peaks, half + slide)
        # The first image may be an odd one, so several take turns as the pattern.
        patterns = _crops(edges.directions[:3], peaks[:3], half)
        places = max((peaks + _align(areas, one, half) - slide for one in patterns), key=lambda at: score(at, slide))
        if score(places, slide) < LEAST_AGREEMENT + stricter:
            return None
    lacking_edges = _edges(_shrunk(lacking().cpu()), background)
    if _is_anatomy(edges.first(IMAGES), lacking_edges, places[:IMAGES], half):
        return None
    others = lacking_edges.directions
    is_fixed = bool((places == places[0]).all())
    if _found_in_others(edges.first(IMAGES), others, places[:IMAGES], half, 0 if is_fixed else slide) > MOST_IN_OTHERS:
        return None
    return _outline(small, edges, others.mean(0, keepdim=True), places, half, pixels.shape[2:])


def likeness(first: Tensor, second: Tensor) -> float:
    """How alike two marks' grey patterns (h, w) are, from 0 to 1, once they are slid to fit."""
    one, other = (_edges(pattern[None, None], None).directions[0].numpy() for pattern in (first, second))
    products = sum(signal.correlate(*planes) for planes in zip(one, other, strict=True))
    return float(np.max(products) / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-6))


def _is_anatomy(edges: _Edges, others: _Edges, places: Tensor, half: int) -> bool:
    """Whether the images that lack the thing agree among themselves around its `places` (N, 2) nearly as well.

    A smile repeats from portrait to portrait, but the others have a mouth there. Under a mark there is nothing regular.
    """
    theirs = others.around(places[torch.arange(len(others.steps)) % len(places)], half)
    own, usual = (_strongest(_agreement(one.telling())) for one in (edges.around(places, half), theirs))
    return usual > MOST_IN_OTHERS * own


def _found_in_others(edges: _Edges, others: Tensor, places: Tensor, half: int, slide: int) -> float:
    """How well the pattern around `places` (N, 2) fits the directions `others` (M, 2C, S, T), beside its own images.

    Collarbones repeat from scan to scan as a logo does, but they are also in the scans that lack the attribute.
    """
    own = edges.around(places, half).telling()
    pattern = own.mean(0)
    # Its surest edges count most, or those that it merely lies beside would decide.
    pattern = pattern * pattern.square().sum(0)
    areas = _crops(others, places[torch.arange(len(others)) % len(places)], half + slide)
    fits = F.conv2d(areas, pattern[None]).flatten(1).amax(1)
    return float(fits.median() / (own * pattern).flatten(1).sum(1).median().clamp_min(1e-6))


def _outline(small: Tensor, edges: _Edges, usual: Tensor, places: Tensor, half: int, size: torch.Size) -> Repetition:
    """The mark around `places` (N, 2) in the `small` images (N, C, S, T), with masks of the full `size`.

    What the `usual` directions (1, 2C, S, T) of other images share with it, such as a ribcage, is no part of it.
    """
    reach = max(small.shape[2:])
    aligned = edges.first(IMAGES).around(places[:IMAGES], reach).telling()
    common = _crops(usual.expand(len(aligned), -1, -1, -1), places[:IMAGES], reach).mean(0)
    footprint = _footprint(_agreement(aligned).sum(0) - (aligned.mean(0) * common).sum(0), half)
    template = (aligned.mean(0) - common) * footprint

    def moved(planes: Tensor, corner: list[int]) -> Tensor:
        return planes[..., corner[0] : corner[0] + small.shape[2], corner[1] : corner[1] + small.shape[3]]

    corners = (reach - places).clamp(0, reach).tolist()
    fits = torch.stack([(moved(template, at) * own).sum() for at, own in zip(corners, edges.directions, strict=True)])
    masks = enlarge(torch.stack([moved(footprint, at) for at in corners]).float(), size) > 0
    rows, columns = footprint.nonzero().T
    mean = _crops(small[:IMAGES].mean(1, keepdim=True), places[:IMAGES], reach).mean((0, 1))
    pattern = mean[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return Repetition(masks, fits > fits[:IMAGES].median() / 2, pattern)


def _footprint(agreement: Tensor, half: int) -> Tensor:
    """The pixels (S, S) of the mark that lies within `half` of the middle of `agreement` (S, S).

    It grows from the surest edges along fainter ones, so that it takes in a whole line of text and little else.
    """
    middle = len(agreement) // 2
    window = slice(middle - half, middle + half + 1)
    surest = float(agreement[window, window].max())
    seeds = torch.zeros_like(agreement, dtype=torch.bool)
    seeds[window, window] = agreement[window, window] >= min(SURE_EDGE * surest, surest)
    faint = (agreement >= FAINT_AGREEMENT * surest).numpy()
    gap = max(half // 3, 1)
    joined = ndimage.binary_propagation(seeds.numpy(), np.ones((3, 3)), ndimage.maximum_filter(faint, gap))
    outline = torch.from_numpy(ndimage.maximum_filter(joined, 2))
    # A flat middle has no edges, and an outline may have gaps.
    return _between(_between(outline, 0), 1)


def _between(mask: Tensor, axis: int) -> Tensor:
    """All of `mask` (S, S) from its first to its last true value along an axis."""
    return (mask.cumsum(axis) > 0) & (mask.flip(axis).cumsum(axis) > 0).flip(axis)


def _beyond_the_rest(edges: _Edges, heat: Tensor, places: Tensor, half: int, margin: int) -> float:
    """The agreement of `edges` around `places` (N, 2), where there is `heat` (N, 1, H, W)."""
    firing = _crops((heat > 0).float(), places, half).mean(0)[0]
    inside = _strongest(_agreement(edges.around(places, half).telling()) * (2 * firing).clamp_max(1))
    around = _elsewhere(_crops(edges.directions, places, max(heat.shape[2:]) // 2 + half), half + margin)
    return (inside - around) / max(1 - around, 0.15)


def _shrunk(pixels: Tensor) -> Tensor:
    scale = LONGEST_SIDE / max(pixels.shape[2:])
    return F.interpolate(pixels, scale_factor=scale, mode="bilinear", antialias=True) if scale < 1 else pixels


def _edges(pixels: Tensor, background: list[float] | None) -> _Edges:
    across = F.pad(pixels.diff(dim=3), (0, 1))
    down = F.pad(pixels.diff(dim=2), (0, 0, 0, 1))
    steps = torch.cat([across, down], 1)
    directions = steps / (steps.square().sum(1, keepdim=True) + FAINT_EDGE**2 * pixels.shape[1]).sqrt()
    if background is None:
        return _Edges(steps, directions, None)
    rims = outlines(pixels, background).expand_as(pixels)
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
