"""Do the maps point at what f needs? Hide what they rank highest and ask f again."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.data.imageset import ImageSet
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import enlarge, hide, highest

HIDDEN_SHARE = 0.3


@dataclass(frozen=True)
class Deletion:
    """f's mean probability for its own class with the maps', a random and a central 30% hidden, and none."""

    deletion: float
    deletion_random: float
    deletion_centre: float
    deletion_none: float
    deletion_images: int


@torch.no_grad()
def deletion(model: Flint, images: ImageSet, colour: list[float], seed: int) -> Deletion:
    random = torch.Generator().manual_seed(seed)
    sums = torch.zeros(4)
    for _, pixels in images.batches("Hiding regions"):
        reading = model(pixels)
        assert reading.attributes.maps is not None
        size = pixels.shape[2:]
        intact, classes = reading.logits.softmax(1).max(1)
        evidence = class_evidence(reading.attributes.maps, model.head, classes)
        noise = torch.stack([torch.rand(evidence.shape[1:], generator=random) for _ in pixels]).to(pixels.device)
        rows, columns = (torch.arange(side, device=pixels.device) - (side - 1) / 2 for side in size)
        nearness = -(rows[:, None].square() + columns.square()).expand(len(pixels), 1, *size)
        rankings = (enlarge(evidence, size), enlarge(noise, size), nearness)
        left = [left_after_hiding(model.predictor, pixels, ranking, classes, colour) for ranking in rankings]
        sums += torch.stack([*left, intact]).sum(1).cpu()
    by_maps, at_random, central, untouched = (sums / len(images)).tolist()
    return Deletion(by_maps, at_random, central, untouched, len(images))


def class_evidence(maps: Tensor, head: Tensor, classes: Tensor) -> Tensor:
    """The sum (N, h, w) of `maps` (N, h, w, J), each weighted by how much it counts towards `classes` (N,)."""
    return (maps * head.T[classes].clamp_min(0)[:, None, None]).sum(3)


def left_after_hiding(
    predictor: Predictor, pixels: Tensor, ranking: Tensor, classes: Tensor, colour: list[float]
) -> Tensor:
    """f's probability (N,) for `classes` once the pixels that `ranking` (N, 1, H, W) puts highest are hidden."""
    logits = predictor.logits(hide(pixels, highest(ranking, HIDDEN_SHARE), colour))
    return logits.softmax(1).gather(1, classes[:, None])[:, 0]
