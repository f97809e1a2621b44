"""Choosing a slice on one part of a class's images, and confirming it on another."""

import torch
from torch import Tensor

from flint_cli.run.predictions import Predictions
from flint_cli.run.scored import Presence
from flint_cli.support.records import Record

PER_CLASS = 2
FEWEST_CHOOSING = 5
FEWEST_MEASURING = 10
# A second condition must explain this many times as much as the first alone.
WORTH_A_CONDITION = 1.5
LEAST_GAP = 0.1
# The chance of any slice at all, where mistakes fall at random.
CHANCE = 0.01


class Condition(Record):
    """The summed activation of `attributes` is over `level` if they are `present`, and else is not."""

    attributes: list[int]
    present: bool
    level: float

    @classmethod
    def all_of(
        cls, groups: list[list[int]], predictions: Predictions, presence: Presence
    ) -> tuple[list["Condition"], Tensor]:
        """Each group present and absent, and which images meet each (N, K). Labels and answers play no part."""
        having = torch.stack([presence.has(predictions, group) for group in groups], 1)
        conditions = [
            cls(attributes=group, present=present, level=presence.level(group))
            for group in groups
            for present in (True, False)
        ]
        return conditions, torch.stack([having, ~having], 2).flatten(1)


def search(meets: Tensor, right: Tensor, attributes: list[list[int]]) -> list[list[int]]:
    """The columns of `meets` (N, K) that together mark out each slice, where `right` (N,) says which f got right.

    `attributes` are those of each column. The two conditions of a slice share none.
    A later slice is chosen among the images that the earlier ones leave.
    """
    found = []
    for _ in range(PER_CLASS):
        gains = _gains(meets, right)
        if not gains.numel() or gains.max() <= 0:
            break
        chosen = [int(gains.argmax())]
        used = set(attributes[chosen[0]])
        is_separate = torch.tensor([used.isdisjoint(others) for others in attributes])
        narrowed = _gains(meets & meets[:, chosen], right) * is_separate
        if narrowed.max() > WORTH_A_CONDITION * gains.max():
            chosen.append(int(narrowed.argmax()))
        found.append(chosen)
        left = ~meets[:, chosen].all(1)
        meets = meets[left]
        right = right[left]
    return found


def confirmed(inside: Tensor, right: Tensor, classes: int) -> bool:
    """Whether f does clearly worse `inside` (N,), by Fisher's exact test, allowing for all the classes' tries."""
    from scipy.stats import hypergeom

    if int(inside.sum()) < FEWEST_MEASURING or inside.all():
        return False
    gap = float(right[~inside].float().mean() - right[inside].float().mean())
    chance = hypergeom.sf(int((inside & ~right).sum()) - 1, len(right), int((~right).sum()), int(inside.sum()))
    return gap >= LEAST_GAP and bool(chance < CHANCE / (2 * PER_CLASS * classes))


def _gains(meets: Tensor, right: Tensor) -> Tensor:
    """How much of the variance of mistakes each column of `meets` (N, K) explains (K,), or 0 if it has fewer."""
    inside = meets.sum(0)
    outside = len(right) - inside
    wrong = (~right).float()
    excess = wrong @ meets.float() - inside * wrong.mean()
    gains = excess.clamp_min(0).square() * len(right) / (inside * outside).clamp_min(1)
    return gains.where((inside >= FEWEST_CHOOSING) & (outside >= FEWEST_CHOOSING), 0)
