"""The classifier's accuracy in groups that the user gives."""

import torch
from pydantic import Field
from torch import Tensor

from flint_cli.support.records import Record
from flint_cli.support.statistics import group_count, share, wilson_interval


class GroupMeasures(Record):
    """Over a group's `images` that have a label."""

    images: int
    accuracy: float | None
    interval: list[float] | None
    groups: int | None = Field(None, exclude=True)


class Groups(Record):
    worst_group: str | None
    worst_group_accuracy: float | None
    per_group: dict[str, GroupMeasures]


def measure_groups(groups: list[str | None], labels: Tensor, predicted: Tensor, units: Tensor | None = None) -> Groups:
    """From each image's group, if it has one, its label (N,) and f's class (N,). Intervals count the `units` (N,)."""
    per_group = {}
    for name in sorted({group for group in groups if group is not None}):
        members = torch.tensor([group == name for group in groups]) & (labels >= 0)
        right = (predicted == labels)[members]
        count = group_count(units, members)
        interval = wilson_interval(int(right.sum()), len(right), count) if len(right) else None
        per_group[name] = GroupMeasures(images=len(right), accuracy=share(right), interval=interval, groups=count)
    measured = [(row.accuracy, name) for name, row in per_group.items() if row.accuracy is not None]
    accuracy, worst = min(measured, default=(None, None))
    return Groups(worst_group=worst, worst_group_accuracy=accuracy, per_group=per_group)
