"""The attribute networks of run formats 1 to 3, so that those runs explain as they did. They are never trained."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.config.recipe import Interpreter
from flint_cli.interpreter.attributes import strongest
from flint_cli.interpreter.network import Attributes
from flint_cli.interpreter.reader import GridNetwork
from flint_cli.interpreter.regions import box_blur, resize_grid, unusualness

# A floor on what is exponentiated spares the CPU denormal numbers, which are many times slower.
FLOOR = -20


class EarlierNetwork(GridNetwork):
    """`maps` shares out one salience. `class-maps` and `evidence-maps` share out each class's evidence."""

    homes: Tensor
    edges: Tensor
    spread: Tensor

    def __init__(self, kind: str, taps: list[Tap], settings: Interpreter, classes: int):
        assert settings.attributes
        super().__init__(taps, 1 + settings.attributes, settings.fine_gain)
        self.kind = kind
        self.per_location = settings.per_location or settings.attributes
        self.register_buffer("homes", torch.eye(classes)[torch.arange(settings.attributes) % classes])
        if kind != "maps":
            self.evidence = nn.Linear(taps[-1].channels, classes)
        if kind == "evidence-maps":
            self.register_buffer("edges", torch.zeros(sum(tap.cells * tap.channels for tap in taps)))
            self.register_buffer("spread", torch.ones(()))

    def adapted(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """A stored `state` without what only training used, and with the `homes` that were not always stored."""
        return {"attributes.homes": self.homes} | {key: value for key, value in state.items() if ".rebuild." not in key}

    def initial_head(self, attributes: int, classes: int) -> Tensor:
        return self.homes.clone()

    def forward(self, taps: list[Tensor]) -> Attributes:
        maps = self._evidence_maps(taps) if self.kind == "evidence-maps" else self._shared_maps(taps)
        return Attributes(maps.mean((1, 2)), maps)

    def _shared_maps(self, taps: list[Tensor]) -> Tensor:
        salience, scores = self.embed(taps).split([1, len(self.homes)], 3)
        shares = strongest(scores.softmax(3), self.per_location)
        if self.kind == "maps":
            return 16 * F.softplus(salience.clamp_min(FLOOR) + 1) * shares
        evidence = resize_grid(F.softplus(self._linear_evidence(taps) + 1), self.grid)
        shares = shares + 1e-12
        return 4 * shares * ((evidence / (shares @ self.homes)) @ self.homes.T)

    def _evidence_maps(self, taps: list[Tensor]) -> Tensor:
        edges = self.edges.split([tap[0].numel() for tap in taps])
        taps = [tap - edge.view(tap.shape[1:]) for tap, edge in zip(taps, edges, strict=True)]
        linear = 0.02 * self._linear_evidence(taps)
        coarse = linear.relu()
        pull = unusualness(self.energy(taps)) + 1e-6
        nearby = box_blur(resize_grid(pull, (coarse.shape[1], coarse.shape[2])))
        moved = resize_grid(coarse, self.grid) * pull / resize_grid(nearby, self.grid)
        moved = moved * (coarse.mean((1, 2), keepdim=True) / moved.mean((1, 2), keepdim=True).clamp_min(1e-12))
        faint = F.softplus((-4 * linear.abs()).clamp_min(FLOOR)) / 4
        evidence = self.spread * (moved + resize_grid(faint, self.grid))
        shares = self._shares_in_class(self.embed(taps)[..., 1:])
        return strongest(shares * (evidence @ self.homes.T), self.per_location)

    def _linear_evidence(self, taps: list[Tensor]) -> Tensor:
        return self.evidence(self.readers[-1].standardise(taps[-1])).float()

    def _shares_in_class(self, scores: Tensor) -> Tensor:
        """A softmax of `scores` (N, h, w, J) among each class's attributes."""
        homes = self.homes.argmax(1).expand_as(scores)
        best = scores.new_zeros(*scores.shape[:3], self.homes.shape[1])
        best = best.scatter_reduce(3, homes, scores.detach(), "amax", include_self=False)
        weights = (scores - best.gather(3, homes)).clamp_min(FLOOR).exp()
        return weights / (weights @ self.homes).gather(3, homes)
