"""Where attributes fire in a sample of images, as the image-text model sees those places."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.words.namer import Namer
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.network import Attributes
from flint_cli.interpreter.regions import resize_grid
from flint_cli.run.scan import Scan

# The attributes' strongest images, in all and for each, and then images drawn at random.
STRONGEST = 400
FEWEST_EACH = 8
MOST_EACH = 16
AT_RANDOM = 100
REGIONS_PER_IMAGE = 12
BATCH = 8


@dataclass(frozen=True)
class Regions:
    """R regions, each the place where one attribute, its `owner` (R,), fires in one image.

    `vectors` (R, D) are their embeddings, and `strength` (R,) the owner's value as a share of its peak.
    `presence` (R, A) is the mean map, over the region, of each of the `attributes` being named.
    `image` (R,) numbers the images, and `group` (R,) is the image's class.
    """

    attributes: list[int]
    vectors: Tensor
    owner: Tensor
    strength: Tensor
    presence: Tensor
    image: Tensor
    group: Tensor


def choose_images(scan: Scan, attributes: Sequence[int], total: int) -> np.ndarray:
    """Indices of each attribute's strongest images, one attribute after another, and then of some at random."""
    each = min(max(STRONGEST // len(attributes), FEWEST_EACH), MOST_EACH)
    chosen = []
    for attribute in attributes:
        order = scan.top_values[:, attribute].flatten().argsort(descending=True, stable=True)[:each]
        chosen += scan.top_images[:, attribute].flatten()[order].tolist()
    chosen += sample_indices(total, AT_RANDOM, 0).tolist()
    return np.array([index for index in dict.fromkeys(chosen) if index >= 0])


@torch.no_grad()
def read_regions(model: Flint, namer: Namer, images: ImageSet, scan: Scan, attributes: list[int]) -> Regions:
    """The regions of the strongest few attributes in each of the images that show `attributes`."""
    images = images.subset(choose_images(scan, attributes, len(images)))
    sharper = _for_namer(images, namer.side)
    peaks = torch.where(scan.dead, torch.inf, scan.peaks)
    parts = []
    for indices, pixels in images.batches("Looking at the attributes"):
        reading = model(pixels)
        maps = _patch_maps(reading.attributes, namer.grid)
        strength, owner = (reading.attributes.values.cpu() / peaks).topk(min(REGIONS_PER_IMAGE, len(peaks)))
        weights = _cores(maps.take_along_dim(owner[:, :, None, None], 1))
        shown = pixels if sharper is None else sharper.pixels(indices)
        vectors = torch.cat(list(map(namer.embed_regions, shown.split(BATCH), weights.split(BATCH))))
        presence = weights.flatten(2) @ maps[:, attributes].flatten(2).mT
        labels = images.labels.cpu()[indices]
        group = torch.where(labels >= 0, labels, reading.logits.argmax(1).cpu())
        per_image = [numbers[:, None].expand_as(owner) for numbers in (indices, group)]
        parts.append([part.flatten(0, 1) for part in (vectors, owner, strength.clamp(0, 1), presence, *per_image)])
    return Regions(attributes, *(torch.cat(column) for column in zip(*parts, strict=True)))


def _for_namer(images: ImageSet, side: int) -> ImageSet | None:
    """The same view of the images with at least `side` pixels, if their files may hold more than the model takes."""
    size = images.preprocessing.size
    if not images.samples.are_files or max(size) >= side:
        return None
    larger = tuple(round(length * side / max(size)) for length in size)
    return ImageSet(images.samples, replace(images.preprocessing, size=larger), images.settings, images.device)


def _patch_maps(found: Attributes, grid: int) -> Tensor:
    """(N, J, grid, grid). An attribute without a map is everywhere alike."""
    maps = found.values[:, None, None] if found.maps is None else found.maps
    return resize_grid(maps.float().cpu(), (grid, grid)).permute(0, 3, 1, 2).clamp_min(0)


def _cores(maps: Tensor) -> Tensor:
    """Maps (N, R, h, w) as weights that sum to 1, squared so that a faint haze around a region counts for little."""
    weights = (maps / maps.amax((2, 3), keepdim=True).clamp_min(1e-30)).square()
    return F.normalize(weights + 1e-12, p=1, dim=(2, 3))
