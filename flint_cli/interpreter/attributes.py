"""The attribute networks Ψ that give a map per attribute."""

from dataclasses import replace
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.config.training import Dictionary, Interpreter
from flint_cli.interpreter.dictionary import anchor, dictionary_error, held_between_classes, tap_weights
from flint_cli.interpreter.network import AttributeNetwork, Attributes, Step
from flint_cli.interpreter.reader import TapReader
from flint_cli.interpreter.regions import resize_grid
from flint_cli.support.precision import full_precision

# Makes a head with weights near 1 give logits of a classifier's usual size from the first step.
MAP_GAIN = 16.0
EVIDENCE_GAIN = 4.0


def home_classes(attributes: int, classes: int) -> Tensor:
    """Attributes divided evenly among the classes, as a one-hot (J, C)."""
    return torch.eye(classes)[torch.arange(attributes) % classes]


class MapAttributes(AttributeNetwork):
    """Attributes compete for each location of the finest tap's grid."""

    has_maps = True
    homes: Tensor

    def __init__(self, taps: list[Tap], settings: Interpreter, classes: int, image_side: int):
        super().__init__()
        count = settings.attributes
        assert count
        coarsest = min((tap.cells for tap in taps if tap.cells > 1), default=1)
        gains = [settings.fine_gain if tap.cells > coarsest else 1.0 for tap in taps]
        readers = [TapReader(tap.channels, count, gain) for tap, gain in zip(taps, gains, strict=True)]
        self.readers = cast(list[TapReader], nn.ModuleList(readers))
        self.taps = taps
        self.image_side = image_side
        self.finest = max(range(len(taps)), key=lambda i: taps[i].cells)
        self.grid = taps[self.finest].grid
        self.per_location = min(settings.per_location, count) if settings.per_location else None
        self.register_buffer("homes", home_classes(count, classes), persistent=settings.start == "clusters")

    def initial_head(self) -> Tensor:
        # Each class starts out with its own attributes, so that a rare one gets some too.
        return self.homes + 0.01 * torch.randn(self.homes.shape)

    def forward(self, taps: list[Tensor]) -> Attributes:
        """Φ for `taps`, each (N, h, w, channels)."""
        salience, scores = self.scores(taps).split([1, len(self.homes)], 3)
        # The floor spares the CPU denormal numbers, which are many times slower.
        salience = F.softplus(salience.clamp_min(-20) + 1)
        shares = scores.softmax(3)
        if self.per_location:
            shares = shares.where(self.are_kept(shares), 0)
        strength = MAP_GAIN * salience
        with full_precision(shares.device):
            totals = strength.flatten(1)[:, None] @ shares.flatten(1, 2)
        return Attributes(totals[:, 0] / (self.grid[0] * self.grid[1]), salience, shares, strength)

    def scores(self, taps: list[Tensor]) -> Tensor:
        """The readers' sum (N, h, w, 1 + J) on the finest grid: one score for salience, then each attribute's."""
        by_grid: dict[torch.Size, Tensor] = {}
        for reader, tap in zip(self.readers, taps, strict=True):
            scores = reader(tap).float()
            size = tap.shape[1:3]
            by_grid[size] = by_grid[size] + scores if size in by_grid else scores
        first, *rest = (resize_grid(scores, self.grid) for scores in by_grid.values())
        return sum(rest, first)

    def are_kept(self, maps: Tensor) -> Tensor:
        """Which of `maps` (N, h, w, J) are among the `per_location` largest at their location."""
        assert self.per_location
        return maps >= maps.topk(self.per_location, 3).values[..., -1:]

    def follow(self, taps: list[Tensor], rate: float) -> None:
        for reader, tap in zip(self.readers, taps, strict=True):
            reader.follow(tap, rate)

    def energy(self, taps: list[Tensor]) -> Tensor:
        return self.readers[self.finest].energy(taps[self.finest].detach())

    def loss_terms(self, found: Attributes, step: Step) -> dict[str, Tensor]:
        assert found.salience is not None
        terms = {"anchor": anchor(found.salience, self.energy(step.taps))}
        if step.settings.dictionary.weight and self.grid != (1, 1):
            terms["dictionary"] = self._dictionary(found, step)
        return terms

    def _across(self, settings: Dictionary) -> float:
        return settings.across

    def _dictionary(self, found: Attributes, step: Step) -> Tensor:
        assert found.shares is not None and found.salience is not None
        settings = step.settings.dictionary
        with torch.no_grad():
            targets = [tap[: step.part].float() for tap in step.taps]
            if step.mirrored:
                # Averaged with the mirror image's features, a left sleeve and a right one look alike.
                targets = [(tap + other.flip(2)) / 2 for tap, other in zip(targets, step.mirrored(), strict=True)]
        weights = tap_weights(self.taps, self.image_side, settings)
        errors = []
        with full_precision(self.homes.device):
            shares = held_between_classes(found.shares[: step.part], self.homes, self._across(settings))
            for reader, target, weight in zip(self.readers, targets, weights, strict=True):
                if weight:
                    target = reader.standardise(target)
                    target -= settings.centre * target.mean((1, 2), keepdim=True)
                    error = dictionary_error(shares, found.salience[: step.part], reader.atoms(), target)
                    errors.append(weight * error)
        return torch.stack(errors).sum()


class ClassMapAttributes(MapAttributes):
    """Each class's attributes divide up that class's own evidence map, read linearly from the last tap.

    f's scores are nearly linear in that tap, so few images are enough to match them.
    """

    def __init__(self, taps: list[Tap], settings: Interpreter, classes: int, image_side: int):
        super().__init__(taps, settings, classes, image_side)
        self.evidence = nn.Linear(taps[-1].channels, classes)
        self.evidence.weight.data *= 0.1

    def forward(self, taps: list[Tensor]) -> Attributes:
        found = super().forward(taps)
        assert found.shares is not None
        last = self.readers[-1].standardise(taps[-1])
        evidence = resize_grid(F.softplus(self.evidence(last).float() + 1), self.grid)
        with full_precision(evidence.device):
            shares = found.shares + 1e-12
            strength = ((evidence / (shares @ self.homes)) @ self.homes.T) * EVIDENCE_GAIN
        return replace(found, values=(shares * strength).mean((1, 2)), shares=shares, strength=strength)

    def _across(self, settings: Dictionary) -> float:
        # A location's class comes from the evidence map, which leaves all of the shares to the dictionary.
        return 1
