"""A sample of images, cell by cell: what the image-text model sees there, and which attributes fire."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.data.tensors import Transformed
from flint_cli.embeddings.namer import Namer
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import resize_grid
from flint_cli.run.scan import Scan

# The attributes' strongest images, in all and for each, and then images drawn at random.
STRONGEST = 168
MOST_EACH = 10
AT_RANDOM = 32
BATCH = 8
DECOYS = 59
# Blur is measured at no more than this side.
BLUR_SIDE = 160
# In a photo that is in focus, fine edges have about half the contrast of coarse ones.
SOFT_BELOW = 0.35


@dataclass(frozen=True)
class Cells:
    """N images of P cells each, with their embeddings `vectors` (N, P, D).

    `maps` (N, A, P) are those of the `attributes` being named. Each image has a class `group` and a `blurriness` (N,).
    `decoys` (N, K, P) are the maps of random directions in the classifier's features.
    """

    attributes: list[int]
    vectors: Tensor
    maps: Tensor
    group: Tensor
    blurriness: Tensor
    decoys: Tensor


def choose_images(scan: Scan, attributes: list[int], total: int) -> np.ndarray:
    """Indices of the attributes' strongest images, taken in turns, and then of some at random."""
    values = scan.top_values[:, attributes].permute(1, 0, 2).flatten(1)
    images = scan.top_images[:, attributes].permute(1, 0, 2).flatten(1)
    strongest = images.gather(1, values.argsort(dim=1, descending=True, stable=True)[:, :MOST_EACH])
    chosen = [index for index in dict.fromkeys(strongest.T.flatten().tolist()) if index >= 0][:STRONGEST]
    return np.unique(chosen + sample_indices(total, AT_RANDOM, 0).tolist())


@torch.no_grad()
def read_cells(model: Flint, namer: Namer, images: ImageSet, attributes: list[int]) -> Cells:
    """One pass of each model over `images` serves all of the `attributes`."""
    sharper = for_namer(images, namer.side)
    vectors, maps, predicted, blurred, features = [], [], [], [], []
    for indices, pixels in images.batches("Looking at the attributes"):
        logits, taps = model.predictor(pixels)
        found = model.attributes(taps)
        features.append(last_grid(taps).cpu())
        every = found.values[:, None, None] if found.maps is None else found.maps
        maps.append(on_grid(every[..., attributes], namer.grid))
        predicted.append(logits.argmax(1))
        shown = pixels if sharper is images else sharper.pixels(indices)
        blurred.append(blurriness(shown))
        vectors += [namer.embed_cells(namer.read_patches(part)) for part in shown.split(BATCH)]
    group = torch.where(images.labels >= 0, images.labels, torch.cat(predicted))
    decoys = on_grid(random_maps(torch.cat(features), DECOYS, seed=0), namer.grid)
    return Cells(attributes, torch.cat(vectors), torch.cat(maps), group.cpu(), torch.cat(blurred), decoys)


def last_grid(taps: list[Tensor]) -> Tensor:
    """The last of the `taps` (N, h, w, channels) that has cells. Its random directions are the easiest to name."""
    return next((tap for tap in reversed(taps) if tap.shape[1:3] != (1, 1)), taps[-1])


def random_maps(features: Tensor, count: int, seed: int) -> Tensor:
    """(N, h, w, count): how far random directions in `features` (N, h, w, channels) pass one standard deviation."""
    directions = torch.randn(features.shape[3], count, generator=torch.Generator().manual_seed(seed))
    along = features @ (directions / (features.std((0, 1, 2))[:, None] + 0.01 * features.std() + 1e-12))
    return ((along - along.mean((0, 1, 2))) / along.std((0, 1, 2)) - 1).relu()


def for_namer(images: ImageSet, side: int) -> ImageSet:
    """The same view of the images with at least `side` pixels, if their files may hold more than the model takes."""
    size = images.preprocessing.size
    if not images.samples.are_files or max(size) >= side or isinstance(images.preprocessing, Transformed):
        return images
    larger = (round(size[0] * side / max(size)), round(size[1] * side / max(size)))
    return ImageSet(images.samples, replace(images.preprocessing, size=larger), images.settings, images.device)


def on_grid(maps: Tensor, grid: int) -> Tensor:
    """Maps (N, h, w, A) as (N, A, grid²). One that is not a number is silent."""
    return resize_grid(maps.float().cpu(), (grid, grid)).flatten(1, 2).mT.nan_to_num(0, 0, 0)


def blurriness(pixels: Tensor) -> Tensor:
    """(N,) for images (N, C, H, W): above 0 if even their strongest edges are soft.

    An image-text model sees through blur and names the blurred thing, so this is measured in the pixels.
    """
    grey = pixels.cpu().mean(1, keepdim=True)
    if max(grey.shape[2:]) > BLUR_SIDE:
        grey = F.interpolate(grey, BLUR_SIDE, mode="bilinear", antialias=True)
    # The floor makes a blank image count as sharp.
    sharpness = (_edge_contrast(grey, 1) + 1e-4) / (_edge_contrast(grey, 4) + 1e-4)
    return (SOFT_BELOW - sharpness).clamp_min(0)


def _edge_contrast(grey: Tensor, reach: int) -> Tensor:
    """(N,): how far the pixels that stand out most differ from the mean within `reach` of them."""
    around = F.avg_pool2d(F.pad(grey, [reach] * 4, mode="replicate"), 2 * reach + 1, 1)
    return (grey - around).abs().flatten(1).quantile(0.99, dim=1)
