"""Choosing a slice on one part of a class's images, and confirming it on another."""

import numpy as np
import torch
from scipy.stats import hypergeom
from torch import Tensor

from flint_cli.experiment import figure
from flint_cli.run.repair import Figure
from flint_cli.run.scored import Presence, ScoredImages
from flint_cli.support.records import Record

# Of each class, this share chooses the slices, and the rest confirms them.
CHOOSING_SHARE = 0.4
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


class Slice(Record):
    """The `images` of a class that meet the `conditions`.

    `accuracy` is of all of them, so that it agrees with the `mistakes` shown beside it, and `measured` is their number
    too. `confirmation` is the accuracy of those that had no part in choosing the slice, which no luck in that biases.
    """

    slice: int
    class_name: str
    attributes: list[int]
    images: int
    accuracy: float
    interval: list[float]
    measured: int
    rest_accuracy: float
    conditions: list[Condition]
    mistakes: int
    confirmation: Figure


class SmallSlice(Record):
    """One that looks bad, but has too few `images` to be confirmed. With no `conditions`, it is a whole class."""

    class_name: str
    conditions: list[Condition]
    images: int
    mistakes: int


def find_slices(
    names: list[str], scored: ScoredImages, presence: Presence, tiers: list[list[list[int]]]
) -> tuple[list[tuple[Slice, Tensor]], list[SmallSlice]]:
    """Each slice with its rows (n,), and those that are too small to judge. Both are worst first.

    Each of the `tiers` has sets of attributes to slice by, and is tried on the classes that have no slice yet.
    """
    predictions = scored.predictions
    right = predictions.predicted == predictions.labels
    order = torch.randperm(len(predictions), generator=torch.Generator().manual_seed(0))
    units = torch.arange(len(predictions)) if scored.groups is None else scored.groups
    classes = [c for c in predictions.labels[~right].unique().tolist() if 0 <= c < len(names)]
    found: dict[int, list[tuple[Slice, Tensor]]] = {}
    small: dict[int, SmallSlice] = {}
    for groups in filter(None, tiers):
        # Each group is present or absent. Labels and answers play no part.
        conditions = [
            Condition(attributes=group, present=present, level=presence.level(group))
            for group in groups
            for present in (True, False)
        ]
        meets = torch.stack([(predictions.level(one.attributes) > one.level) == one.present for one in conditions], 1)
        attributes = [condition.attributes for condition in conditions]
        for c in [c for c in classes if not found.get(c)]:
            name = names[c]
            rows = order[predictions.labels[order] == c]
            choosing, measuring = _divided(rows, units)
            found[c] = []
            if len(choosing) < 2 * FEWEST_CHOOSING:
                small[c] = _small_slice(name, [], right[rows])
            # A later slice must stand out among the images that the earlier ones leave.
            left = measuring
            for chosen in search(meets[choosing], right[choosing], attributes):
                inside = meets[:, chosen].all(1) & (predictions.labels == c)
                terms = [conditions[number] for number in chosen]
                held_out = right[measuring][inside[measuring]]
                if len(held_out) < FEWEST_MEASURING:
                    small.setdefault(c, _small_slice(name, terms, right[inside]))
                elif confirmed(inside[left], right[left], len(classes)):
                    left = left[~inside[left]]
                    one = _slice(name, terms, right[inside], right[rows][~inside[rows]], held_out, units[inside])
                    found[c].append((one, inside.nonzero()[:, 0]))
    worst_first = sorted((item for items in found.values() for item in items), key=lambda item: item[0].accuracy)
    return worst_first, sorted(small.values(), key=lambda one: -one.mistakes / one.images)


def _divided(rows: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """`rows` (n,) as those that choose slices, and one of each other group in `units` (N,) to confirm them."""
    firsts = rows[np.sort(np.unique(units[rows].numpy(), return_index=True)[1])]
    choosing, measuring = firsts.tensor_split([round(CHOOSING_SHARE * len(firsts))])
    return rows[torch.isin(units[rows], units[choosing])], measuring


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


def _slice(
    name: str, conditions: list[Condition], right: Tensor, rest: Tensor, held_out: Tensor, groups: Tensor
) -> Slice:
    """From which images are `right` (n,) in it, in the `rest` (m,) of the class, and in its `held_out` (k,) part."""
    accuracy = figure(right, groups)
    return Slice(
        slice=0,
        class_name=name,
        attributes=[attribute for condition in conditions for attribute in condition.attributes],
        images=len(right),
        accuracy=accuracy.value,
        interval=accuracy.interval,
        measured=len(right),
        rest_accuracy=figure(rest).value,
        conditions=conditions,
        mistakes=int((~right).sum()),
        confirmation=figure(held_out),
    )


def _small_slice(name: str, conditions: list[Condition], right: Tensor) -> SmallSlice:
    """From which of its images are `right` (n,)."""
    return SmallSlice(class_name=name, conditions=conditions, images=len(right), mistakes=int((~right).sum()))
