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
    """f's mean probability for its own class with the maps' 30% hidden, with each control's, and with none."""

    deletion: float
    deletion_random: float
    deletion_centre: float
    deletion_energy: float
    deletion_none: float
    deletion_images: int


@torch.no_grad()
def deletion(model: Flint, images: ImageSet, colour: list[float], seed: int) -> Deletion:
    random = torch.Generator().manual_seed(seed)
    noise = torch.stack([torch.rand(model.attributes.grid, generator=random) for _ in range(len(images))])

    def left(indices: Tensor, pixels: Tensor) -> Tensor:
        logits, taps = model.predictor(pixels)
        maps = model.attributes(taps).maps
        assert maps is not None
        size = pixels.shape[2:]
        intact, classes = model.predictor.task.chances(logits).max(1)
        rows, columns = (torch.arange(side, device=pixels.device) - (side - 1) / 2 for side in size)
        rankings = (
            enlarge(class_evidence(maps, model.head, classes), size),
            enlarge(noise[indices].to(pixels.device), size),
            -(rows[:, None].square() + columns.square()).expand(len(pixels), 1, *size),
            enlarge(model.attributes.energy(taps)[..., 0], size),
        )
        hidden = [left_after_hiding(model.predictor, pixels, ranking, classes, colour) for ranking in rankings]
        return torch.stack([*hidden, intact]).sum(1).cpu()

    sums = torch.stack(list(images.mapped(left, "Hiding regions"))).sum(0)
    by_maps, at_random, central, by_energy, untouched = (sums / len(images)).tolist()
    return Deletion(by_maps, at_random, central, by_energy, untouched, len(images))


def class_evidence(maps: Tensor, head: Tensor, classes: Tensor) -> Tensor:
    """The sum (N, h, w) of `maps` (N, h, w, J), each weighted by how much it counts towards `classes` (N,)."""
    return (maps * head.T[classes].clamp_min(0)[:, None, None]).sum(3)


def left_after_hiding(
    predictor: Predictor, pixels: Tensor, ranking: Tensor, classes: Tensor, colour: list[float]
) -> Tensor:
    """f's probability (N,) for `classes` once the pixels that `ranking` (N, 1, H, W) puts highest are hidden."""
    logits = predictor.logits(hide(pixels, highest(ranking, HIDDEN_SHARE), colour))
    return predictor.task.chances(logits).gather(1, classes[:, None])[:, 0]
