"""Attributes tested on the predictor itself: hide their region, or paste it into other classes' images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.regions import hide, region
from flint_cli.run.scan import Scan, read_images
from flint_cli.support.progress import track
from flint_cli.support.records import Record

# An attribute fires on an image when its value passes this share of its largest on the training images.
FIRES_ABOVE = 1 / 3
# Rarer pairs would rest on one or two images.
LEAST_SHARE = 0.03


@dataclass(frozen=True)
class Demonstration:
    """One image (C, H, W) with the attribute's map, the image with the region hidden, and the region pasted."""

    pixels: Tensor
    attribute_map: Tensor
    hidden: Tensor
    pasted: Tensor | None
    probabilities: tuple[float, float]
    pasted_classes: tuple[int, int] | None


class Pair(Record):
    class_name: str
    attribute: int
    relevance: float | None
    share: float
    drop: float
    drop_random: float
    flip: float | None
    area: float
    strength: float
    rank: int
    trials: int


@dataclass(frozen=True)
class Finding:
    class_index: int
    attribute: int
    share: float
    area: float
    drop: float
    drop_random: float
    flip: float | None
    trials: int

    @property
    def strength(self) -> float:
        """How much f needs the region, beyond any region of its size, plus how far it sways f by itself.

        A large region does both just by covering the object, so size counts against it.
        """
        return (max(self.drop - self.drop_random, 0) + (self.flip or 0)) * (1 - self.area) ** 2


class Auditor:
    def __init__(self, model: Flint, images: ImageSet, scan: Scan, colour: list[float], trials: int, seed: int):
        self.model = model
        self.images = images
        self.colour = colour
        self.trials = trials
        self.seed = seed
        found = [
            (r.attributes.values.cpu(), r.logits.argmax(1).cpu()) for _, r in read_images(model, images, "Reading")
        ]
        values, self.predicted = (torch.cat(column) for column in zip(*found, strict=True))
        self.firing = (values > FIRES_ABOVE * scan.peaks) & ~scan.dead

    def findings(self) -> list[Finding]:
        """Every class with every attribute that fires on it, whatever its relevance; strongest first in a class."""
        pairs = []
        for c in self.predicted.unique().tolist():
            firing = self.firing[self.predicted == c]
            pairs += [(c, j) for j in (firing.float().mean(0) >= LEAST_SHARE).nonzero()[:, 0].tolist()]
        found = [self.test(c, j)[0] for c, j in track(pairs, "Auditing", len(pairs))]
        return sorted(found, key=lambda finding: (finding.class_index, -finding.strength))

    @torch.no_grad()
    def test(self, c: int, j: int) -> tuple[Finding, Demonstration]:
        members = (self.firing[:, j] & (self.predicted == c)).nonzero()[:, 0]
        chosen = members[sample_indices(len(members), self.trials, self.seed)]
        random = np.random.RandomState(self.seed)
        pixels = self.images.pixels(chosen)
        found = [self._map_and_chance(batch, c, j) for batch in pixels.split(self.images.batch_size)]
        maps, intact = (torch.cat(column) for column in zip(*found, strict=True))
        regions = region(maps, pixels.shape[2:])
        # The same shape moved at random, wrapping round the edges, has exactly the same size.
        elsewhere = torch.stack([mask.roll(random.randint(mask.shape[1:]).tolist(), (1, 2)) for mask in regions])
        hidden = hide(pixels, regions, self.colour)
        left, left_random = (self._chances(x)[:, c] for x in (hidden, hide(pixels, elsewhere, self.colour)))
        effect = intact - left
        flip = None
        pasted = None
        classes = None
        if len(others := (self.predicted != c).nonzero()[:, 0]):
            hosts = others[random.randint(len(others), size=len(chosen))]
            pasted = torch.where(regions, pixels, self.images.pixels(hosts))
            outcome = self._chances(pasted).argmax(1)
            flip = float((outcome == c).float().mean())
            effect = effect + (outcome == c)
        # The middle case, so that the picture is typical and not the most dramatic.
        shown = int(effect.argsort(stable=True)[len(effect) // 2])
        if pasted is not None:
            pasted = pasted[shown]
            classes = (int(self.predicted[hosts[shown]]), int(outcome[shown]))
        finding = Finding(
            class_index=c,
            attribute=j,
            share=len(members) / int((self.predicted == c).sum()),
            area=float(regions.float().mean()),
            drop=float((intact - left).mean()),
            drop_random=float((intact - left_random).mean()),
            flip=flip,
            trials=len(chosen),
        )
        probabilities = (float(intact[shown]), float(left[shown]))
        return finding, Demonstration(pixels[shown], maps[shown], hidden[shown], pasted, probabilities, classes)

    def _map_and_chance(self, pixels: Tensor, c: int, j: int) -> tuple[Tensor, Tensor]:
        reading = self.model(pixels)
        assert reading.attributes.maps is not None
        return reading.attributes.maps[..., j].clone(), reading.logits.softmax(1)[:, c]

    def _chances(self, pixels: Tensor) -> Tensor:
        return torch.cat([self.model.predictor.logits(x) for x in pixels.split(self.images.batch_size)]).softmax(1)
