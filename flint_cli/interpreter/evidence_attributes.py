"""Attributes that divide up a frozen classifier's own evidence for each class."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.classifiers.taps import Tap
from flint_cli.config.training import Interpreter
from flint_cli.interpreter.attributes import MapAttributes
from flint_cli.interpreter.dictionary import unusualness
from flint_cli.interpreter.network import Attributes, Step
from flint_cli.interpreter.regions import box_blur, resize_grid
from flint_cli.support.precision import full_precision

# Where the evidence bends from none to linear, as a share of the spread of f's logits.
SOFTNESS = 0.25
# The evidence starts almost right, so a training step is to move it less than it moves the other weights.
EVIDENCE_PACE = 0.02


class EvidenceAttributes(MapAttributes):
    """A class's evidence is read linearly from the last tap, as in a class activation map.

    At each location it goes to the class's attribute whose centre is nearest. So the attributes add up to f's scores
    however they are cut, and their centres can stay where clustering put them.
    """

    edges: Tensor
    spread: Tensor

    def __init__(self, taps: list[Tap], settings: Interpreter, classes: int, image_side: int):
        super().__init__(taps, settings, classes, image_side)
        self.requires_grad_(False)
        self.evidence = nn.Linear(taps[-1].channels, classes)
        self.register_buffer("edges", torch.zeros(sum(tap.cells * tap.channels for tap in taps)))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, taps: list[Tensor]) -> Attributes:
        with full_precision(self.homes.device):
            taps = self.without_edges(taps)
            shares = self._shares_in_class(self.scores(taps)[..., 1:])
            evidence = self.evidence_maps(taps)
            strength = evidence @ self.homes.T
            if self.per_location:
                shares = shares * self.are_kept(shares * strength)
            return Attributes((shares * strength).mean((1, 2)), evidence.sum(3, keepdim=True), shares, strength)

    def without_edges(self, taps: list[Tensor]) -> list[Tensor]:
        """`taps` (N, h, w, channels) less what the convolutions' padding adds to every image's outer cells."""
        edges = self.edges.split([tap[0].numel() for tap in taps])
        return [tap - edge.view(tap.shape[1:]) for tap, edge in zip(taps, edges, strict=True)]

    def linear_evidence(self, last: Tensor) -> Tensor:
        """(N, h', w', C) on the grid of the `last` tap, in units of `spread`."""
        return EVIDENCE_PACE * self.evidence(self.readers[-1].standardise(last))

    def evidence_maps(self, taps: list[Tensor]) -> Tensor:
        """Each class's evidence (N, h, w, C) on the finest grid, from `taps` without their edges.

        The last tap sees far, so its evidence spills beside a thing. Within a few of its cells, the evidence is
        moved to where the finest tap finds something.
        """
        linear = self.linear_evidence(taps[-1])
        coarse = linear.relu()
        pull = unusualness(self.energy(taps)) + 1e-6
        nearby = box_blur(resize_grid(pull, (coarse.shape[1], coarse.shape[2])))
        moved = resize_grid(coarse, self.grid) * pull / resize_grid(nearby, self.grid)
        moved = moved * (coarse.mean((1, 2), keepdim=True) / moved.mean((1, 2), keepdim=True).clamp_min(1e-12))
        # This gives a faint attribute to a thing that is no evidence. If it were moved, any odd thing would gather it.
        floor = SOFTNESS * F.softplus((-linear.abs() / SOFTNESS).clamp_min(-20))
        return self.spread * (moved + resize_grid(floor, self.grid))

    def follow(self, taps: list[Tensor], rate: float) -> None:
        """The centres were found for the moments that the start measured, so those stay."""

    def loss_terms(self, found: Attributes, step: Step) -> dict[str, Tensor]:
        return {}

    def _shares_in_class(self, scores: Tensor) -> Tensor:
        """A softmax of `scores` (N, h, w, J) among each class's attributes."""
        homes = self.homes.argmax(1).expand_as(scores)
        best = scores.new_zeros(*scores.shape[:3], self.homes.shape[1])
        best = best.scatter_reduce(3, homes, scores.detach(), "amax", include_self=False)
        # The floor spares the CPU denormal numbers, which are many times slower.
        weights = (scores - best.gather(3, homes)).clamp_min(-20).exp()
        return weights / (weights @ self.homes).gather(3, homes)
