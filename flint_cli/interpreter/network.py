"""What every kind of attribute network Ψ gives, and what it is given in training."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor, nn

from flint_cli.config.training import Loss


@dataclass(frozen=True)
class Attributes:
    """Φ as `values` (N, J), and what makes the maps where Ψ has any.

    `salience` (N, h, w, 1) is how much a location matters, and `shares` (N, h, w, J) what is there.
    `strength`, of either shape, scales the shares into maps.
    """

    values: Tensor
    salience: Tensor | None = None
    shares: Tensor | None = None
    strength: Tensor | None = None

    @cached_property
    def maps(self) -> Tensor | None:
        """(N, h, w, J), whose means are the values. Training does without them."""
        return None if self.shares is None or self.strength is None else self.shares * self.strength


@dataclass(frozen=True)
class Step:
    """A training step's `taps` (N, h, w, channels), of which costly terms use the first `part`.

    `mirrored` gives the taps of those images' mirror images, if a part and its mirror image are to be one attribute.
    """

    taps: list[Tensor]
    part: int
    mirrored: Callable[[], list[Tensor]] | None
    settings: Loss


class AttributeNetwork(nn.Module):
    """Ψ: taps (N, h, w, channels) in, Attributes out, on `grid` if it `has_maps`."""

    grid: tuple[int, int]
    has_maps: bool

    def initial_head(self) -> Tensor:
        """The head's weights (J, C) at the start of training."""
        raise NotImplementedError

    def follow(self, taps: list[Tensor], rate: float) -> None:
        """Move any running statistics towards those of `taps`, by `rate`."""

    def energy(self, taps: list[Tensor]) -> Tensor:
        """How unusual each location (N, h, w, 1) of `taps` is, whatever the class. Only a Ψ with maps knows."""
        raise NotImplementedError

    def loss_terms(self, found: Attributes, step: Step) -> dict[str, Tensor]:
        """The terms that only this kind has, by their names under `loss` in a recipe."""
        return {}
