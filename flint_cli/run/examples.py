"""Each attribute's strongest training images, small enough to keep in the run."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet, to_float
from flint_cli.interpreter.model import Flint
from flint_cli.run.scan import DEAD_BELOW, Scan

PER_ATTRIBUTE = 3


@dataclass(frozen=True)
class Examples:
    """uint8 `pixels` (J, 3, h, w, C), fp16 `maps` (J, 3, h', w') and `counts` (J,) of the slots in use.

    Without maps, `maps` has an empty grid.
    """

    pixels: Tensor
    maps: Tensor
    counts: Tensor

    def of(self, attribute: int) -> list[tuple[Tensor, Tensor | None]]:
        """Pixels (C, h, w) and map of each of one attribute's examples."""
        pixels = to_float(self.pixels[attribute, : int(self.counts[attribute])])
        maps = self.maps[attribute].float()
        return [(image, maps[i] if maps.numel() else None) for i, image in enumerate(pixels)]


@torch.no_grad()
def collect_examples(model: Flint, images: ImageSet, scan: Scan) -> Examples:
    count = len(scan.peaks)
    values, chosen = _strongest(scan)
    firing = values > DEAD_BELOW * scan.peaks.max()
    # Gates paste these into other images, where a small mark must still be sharp.
    longest = 256 if count <= 64 else 128 if count <= 150 else 64
    scale = min(longest / max(images.preprocessing.size), 1)
    size = [max(round(side * scale), 1) for side in images.preprocessing.size]
    pixels = torch.zeros(count, PER_ATTRIBUTE, *size, images.preprocessing.channels, dtype=torch.uint8)
    grid = model.attributes.grid if model.has_maps else (0, 0)
    maps = torch.zeros(count, PER_ATTRIBUTE, *grid, dtype=torch.float16)
    slots = firing.nonzero()

    def take(indices: Tensor, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        small = (F.interpolate(batch, size, mode="bilinear", antialias=True).cpu() * 255).round().byte()
        found = model.attributes_of(batch).maps
        rows = torch.arange(len(batch))
        own = torch.empty(len(batch), 0, 0) if found is None else found.cpu()[rows, :, :, slots[indices, 0]]
        return slots[indices], small.permute(0, 2, 3, 1), own.half()

    for taken, thumbnails, cells in images.subset(chosen[firing].long().numpy()).mapped(take, "Collecting examples"):
        attributes, ranks = taken.T
        pixels[attributes, ranks] = thumbnails
        maps[attributes, ranks] = cells
    return Examples(pixels, maps, firing.sum(1))


def _strongest(scan: Scan) -> tuple[Tensor, Tensor]:
    """Each attribute's highest values and their images, both (J, 3). An image with several classes counts once."""
    images, order = scan.top_images.transpose(0, 1).flatten(1).sort(dim=1, stable=True)
    values = scan.top_values.transpose(0, 1).flatten(1).gather(1, order)
    values[:, 1:].masked_fill_(images.diff(dim=1) == 0, -torch.inf)
    values, places = values.topk(PER_ATTRIBUTE, 1)
    return values, images.gather(1, places)
