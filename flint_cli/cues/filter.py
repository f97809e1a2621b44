"""Blur, a tint, low contrast or compression that goes with a class, found from the pixels alone.

Each is measured where an image shows it least, so it counts only if it lies on subject and background alike.
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from flint_cli.cues.augmentation import Augmentation, FilterSpread
from flint_cli.cues.bench import Bench
from flint_cli.cues.cue import Cue, Identity
from flint_cli.data.formats import special_format
from flint_cli.experiment import Design, FilterName, ImageFilter, ImagePool, TrialImages, filtered, in_turn
from flint_cli.experiment.edits import blurred, compressed
from flint_cli.experiment.judge import FILTER
from flint_cli.output.plain_words import LOOK_WORDS
from flint_cli.regions.marks import FEWEST_SIGHTINGS
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.files import Json
from flint_cli.support.sharing import shared

MOST_IMAGES = 1200
FITTED_TO = 48
LEAST_SHARE = 0.04
# A filter is a class's if it is this many times as common there as elsewhere.
LEAST_RATIO = 3
# An image is odd with under this share of the usual sharpness, contrast or smoothness across JPEG's blocks.
ODD_BELOW = 0.7
# Of full colour. Skies and lamps tint an image's most contrary pixels by about 0.02.
GREY_WITHIN = 0.01
TINTED_ABOVE = 0.035
# Settings to choose from. A blur's is a share of the image's side.
BLURS = (0.003, 0.005, 0.007, 0.01, 0.014, 0.02, 0.03)
QUALITIES = (5, 10, 15, 25, 40, 60)
# JPEG's blocks are 8 pixels wide, and vanish when a file is shrunk this many times.
BLOCK = 8
BLOCKS_VANISH = 4
COLOUR_SIDE = 48
HUES = 12
EXTREMES = 6


class Filter(Cue):
    """The `change` that reproduces it. It was `seen` at these rows, which are a `share` of the class in training."""

    region: str = "image"
    change: ImageFilter
    seen: list[int] = []
    share: float | None = None

    limits = FILTER

    def identity(self) -> Identity:
        return Identity(class_name=self.class_name, kind="mark", look=self.change.name)

    def share_in(self, bench: Bench, scored: ScoredImages) -> float | None:
        return self.share if scored is bench.images.training else None

    def design(self, bench: Bench) -> Design:
        hosts = bench.hosts(self.class_index)
        seen = torch.tensor(self.seen or [0]).clamp_max(len(bench.images) - 1)

        def images(trials: Tensor) -> TrialImages:
            host, donor = map(bench.images.pixels, in_turn(trials, hosts, seen))
            return filtered(host, donor, self.change)

        return Design(hosts, images, steps=self.change.steps)

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation:
        return FilterSpread(bench, self.change, self.class_index, self.share or 0)

    def words(self, run: Run) -> str:
        return LOOK_WORDS[self.change.name]

    def edit_words(self) -> tuple[str, str]:
        return f"Given {LOOK_WORDS[self.change.name]}", "under the control"

    def own_keys(self) -> Json:
        return {"look": self.change.name}


@dataclass(frozen=True)
class FoundFilter:
    """Of the rows that were looked at in a class, those `having` the filter (n,) and those `lacking` it."""

    class_index: int
    change: ImageFilter
    having: Tensor
    lacking: Tensor


def find_filters(images: ImagePool, classes: int) -> list[FoundFilter]:
    rows = images.balanced(MOST_IMAGES, 5 * FEWEST_SIGHTINGS, images.is_of(images.training))
    qualities = images.mapped(_qualities, rows, "Looking for blur, tints and compression")
    smoothness = torch.tensor(list(shared(lambda row: _smoothness(_stored(images, row)), rows.tolist())))
    steepness = qualities[:, 0]
    qualities = torch.cat([smoothness[:, None], qualities[:, 1:]], 1)
    members = images.predictions[rows].members(classes)
    found = []
    for c in members.any(0).nonzero()[:, 0].tolist():
        inside = members[:, c]
        if inside.all():
            continue
        odd = qualities < _limits(qualities[~inside])
        # Solid shapes have less fine detail than thin ones, so blur must also have taken the steepness from edges.
        odd[:, 1] &= steepness < ODD_BELOW * steepness[~inside].median()
        if qualities[~inside, 4:].median(0).values.min() < -TINTED_ABOVE:
            odd[:, 3:] = False  # In tissue or skin every image has a hue throughout, so colour is the subject's own.
        counts = odd[inside].sum(0)
        shares = counts / inside.sum()
        counts *= (counts >= FEWEST_SIGHTINGS) & (shares >= LEAST_SHARE)
        counts *= shares > LEAST_RATIO * odd[~inside].float().mean(0)
        # Neighbouring hues see one tint, so only the strongest is taken.
        columns: dict[FilterName, int] = {"compression": 0, "blur": 1, "contrast": 2}
        columns["tint"] = 3 + int(counts[3:].argmax())
        for name, column in columns.items():
            if counts[column]:
                having, lacking = rows[inside & odd[:, column]], rows[inside & ~odd[:, column]]
                plain = lacking if len(lacking) >= 2 * FEWEST_SIGHTINGS else rows[~odd[:, column]]
                change = _fitted(name, images, plain[:: len(plain) // FITTED_TO + 1], having[:FITTED_TO])
                found.append(FoundFilter(c, change, having, lacking))
    return found


def _qualities(pixels: Tensor) -> Tensor:
    """The steepness, sharpness, contrast, colourfulness and reach in each hue (N, K) of images (N, C, H, W)."""
    colours = _colours(pixels).expand(-1, -1, 3)
    angles = torch.arange(HUES) * 2 * torch.pi / HUES
    hues = (angles - torch.arange(3)[:, None] * 2 * torch.pi / 3).cos()
    # A blue sky leaves the subject its own colours. A tint moves even those that lie furthest from it.
    reaches = (colours @ hues).topk(EXTREMES, 1).values[:, -1]
    whole = [_steepness(pixels), _sharpness(pixels), _contrast(pixels), reaches.amax(1)]
    return torch.cat([torch.stack(whole, 1), reaches], 1)


def _limits(usual: Tensor) -> Tensor:
    """Below what (K,) each quality is odd, beside its `usual` values (N, K)."""
    medians = usual.median(0).values
    return torch.cat([ODD_BELOW * medians[:3], torch.tensor([GREY_WITHIN]), medians[4:].clamp_max(0) - TINTED_ABOVE])


def _fitted(name: FilterName, images: ImagePool, plain: Tensor, marked: Tensor) -> ImageFilter:
    """The filter of that name which best turns the images at rows `plain` (n,) into ones like those at `marked`."""
    before, after = images.pixels(plain).cpu(), images.pixels(marked).cpu()
    if name == "tint":
        return _fit_tint(_colours(before).flatten(0, 1).double(), _colours(after).flatten(0, 1).double())
    if name == "contrast":
        gain = _contrast(after).median() / _contrast(before).median()
        offset = after.mean((0, 2, 3)) - gain * before.mean((0, 2, 3))
        return ImageFilter(name=name, matrix=(gain * torch.eye(len(offset))).tolist(), offset=offset.tolist())
    if name == "blur":
        wanted = _sharpness(after).median()
        blurs = [ImageFilter(name=name, blur=blur) for blur in BLURS]
        return min(blurs, key=lambda blur: abs(float(_sharpness(blur.apply(before[:16])).median() - wanted)))
    return _fit_compression(images, before, marked)


def _fit_tint(plain: Tensor, marked: Tensor) -> ImageFilter:
    """The least affine change that gives colours `plain` (n, C) the mean and covariance of `marked` (m, C)."""
    before, after = (torch.atleast_2d(own.T.cov()) + 1e-6 * torch.eye(own.shape[1]) for own in (plain, marked))
    root, inverse = _power(before, 0.5), _power(before, -0.5)
    matrix = inverse @ _power(root @ after @ root, 0.5) @ inverse
    offset = marked.mean(0) - plain.mean(0) @ matrix
    return ImageFilter(name="tint", matrix=matrix.tolist(), offset=offset.tolist())


def _fit_compression(images: ImagePool, plain: Tensor, marked: Tensor) -> ImageFilter:
    """The quality that makes the images `plain` (N, C, H, W) as blocky as the files at rows `marked` (n,)."""
    files = [_stored(images, row) for row in marked.tolist()]
    scale = median(max(file.size) for file in files) / max(plain.shape[2:])
    size = (round(plain.shape[3] * scale), round(plain.shape[2] * scale))
    sources = [to_pil_image(pixels).resize(size) for pixels in plain[:16]]
    wanted = median(map(_smoothness, files))

    def miss(quality: int) -> float:
        return abs(median(_smoothness(compressed(source, quality)) for source in sources) - wanted)

    return ImageFilter(name="compression", quality=min(QUALITIES, key=miss), scale=scale)


def _stored(images: ImagePool, row: int) -> Image.Image:
    """An image at its file's own size, where JPEG's blocks can be seen. A far larger one is not worth decoding."""
    steps = images.audited.images.preprocessing
    path = Path(images.name(row))
    if images.places[row][0].images.samples.are_files and not special_format(path):
        with Image.open(path) as file:
            if min(file.size) >= BLOCKS_VANISH * max(steps.size):
                return Image.new("L", (1, 1))
        return steps.open(path)
    return to_pil_image(images.pixels(torch.tensor([row]))[0].cpu())


def _smoothness(image: Image.Image) -> float:
    """The mean step between pixels within JPEG's blocks, over that across their edges. It is about 1 without blocks."""
    if min(image.size) < 8 * BLOCK:
        return 1.0
    grey = np.asarray(image.convert("L"), np.float32)
    steps = [np.abs(np.diff(grey, axis=axis)).mean(1 - axis) for axis in (0, 1)]
    # Both directions must show them, or one straight line would pass for blocks.
    return max(float((np.median(one) + 0.1) / (np.median(one[BLOCK - 1 :: BLOCK]) + 0.1)) for one in steps)


def _sharpness(pixels: Tensor) -> Tensor:
    """The finest detail over the next coarser (N,), at the sharpest edges of each image (N, C, H, W)."""
    grey = pixels.mean(1, keepdim=True)
    soft = blurred(grey, 1)
    layers = (grey - soft, soft - blurred(soft, 2))
    count = max(grey[0].numel() // 100, 4)
    fine, coarse = (layer.abs().flatten(1).topk(count).values.mean(1) for layer in layers)
    return (fine / coarse.clamp_min(1e-6)).cpu()


def _steepness(pixels: Tensor) -> Tensor:
    """How much (N,) of the strongest edges' rise takes one pixel, in each image (N, C, H, W)."""
    grey = pixels.mean(1, keepdim=True)
    count = max(grey[0].numel() // 100, 4)
    steps = (F.max_pool2d(grey, side, 1) + F.max_pool2d(-grey, side, 1) for side in (2, min(7, *grey.shape[2:])))
    near, far = (step.flatten(1).topk(count).values.mean(1) for step in steps)
    return (near / far.clamp_min(1e-6)).cpu()


def _contrast(pixels: Tensor) -> Tensor:
    """How far (N,) each image (N, C, H, W) reaches from mid-grey. A dull subject on black or white is not faded."""
    return (pixels.flatten(1).cpu() - 0.5).abs().topk(EXTREMES).values[:, -1]


def _colours(pixels: Tensor) -> Tensor:
    """A grid of each image's colours, as (N, n, C)."""
    return F.interpolate(pixels, (COLOUR_SIDE, COLOUR_SIDE)).flatten(2).transpose(1, 2).cpu()


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp_min(1e-18) ** exponent @ vectors.T
