"""Edits to images, each with its control: the same change but for the thing that is tested."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.experiment.filters import ImageFilter

FEWEST_DONORS = 5


@dataclass(frozen=True)
class TrialImages:
    """Images (n, C, H, W) of some trials. The `host` is `edited` with the `mask` (n, 1, H, W) of the `donor`.

    Only the trials that are `counted` (n,) are valid, if that is given. A picture shows any `outline` for the mask.
    """

    donor: Tensor
    mask: Tensor
    host: Tensor
    edited: Tensor
    control: Tensor
    counted: Tensor | None = None
    outline: Tensor | None = None


@dataclass(frozen=True)
class Design:
    """Trial n puts a cue into the row `hosts[n]`. `images` makes some trials (n,).

    Any `donors` (m,) take turns, of so many `repeats` each. A cue that comes from no image of the pool has none.
    A control that is the opposite change lies two `steps` from the edit, so only half of a score's gain is the edit's.
    """

    hosts: Tensor
    images: Callable[[Tensor], TrialImages]
    donors: Tensor | None = None
    repeats: int = 1
    steps: int = 1

    def __len__(self) -> int:
        return len(self.hosts) if self.donors is None or len(self.donors) >= FEWEST_DONORS else 0


def in_turn(trials: Tensor, *series: Tensor) -> list[Tensor]:
    """What each of the `series` (m, ...) gives to some `trials` (n,). One that runs out starts again."""
    return [items[trials % len(items)] for items in series]


def pasted(host: Tensor, donor: Tensor, mask: Tensor, stand_in: Tensor, its_mask: Tensor | None = None) -> TrialImages:
    """`donor` (n, C, H, W) is pasted within `mask` (n, 1, H, W), and for the control `stand_in` within `its_mask`."""
    mask = mask.to(host.device)
    its_mask = mask if its_mask is None else its_mask.to(host.device)
    return TrialImages(donor, mask, host, torch.where(mask, donor, host), torch.where(its_mask, stand_in, host))


def filtered(host: Tensor, donor: Tensor, change: ImageFilter) -> TrialImages:
    """The whole `host` (n, C, H, W) is changed. The `donor` only shows an image that is like that."""
    everywhere = torch.ones_like(host[:, :1], dtype=torch.bool)
    return TrialImages(donor, everywhere, host, change.apply(host), change.control(host))
