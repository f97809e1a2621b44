"""How a share changed between two classifiers that were tried on the same images."""

from torch import Tensor

from flint_cli.experiment import ERROR_RATE, paired_difference
from flint_cli.run.repair import Change, ChangedImage, Figure, SliceChange, SliceFigure
from flint_cli.run.scored import ScoredImages
from flint_cli.support.statistics import group_count, groups_at, wilson_interval


def figure(hits: Tensor, groups: Tensor | None = None) -> Figure:
    """The share of `hits` (N,) that are true. N is at least 1. Its interval counts the images' `groups` (N,)."""
    count = int(hits.sum())
    interval = wilson_interval(count, len(hits), group_count(groups))
    return Figure(value=count / len(hits), interval=interval, images=len(hits))


def paired_change(before: Tensor, after: Tensor, groups: Tensor | None = None) -> Change:
    """The change in the share of true values from `before` (N,) to `after` (N,)."""
    change = paired_difference(after, before, ERROR_RATE, groups)
    figures = {"before": figure(before, groups), "after": figure(after, groups)}
    return Change(**figures, change=change.value, interval=change.interval)


def slice_changes(
    members: dict[str, Tensor], before: Tensor, after: Tensor, groups: Tensor | None = None
) -> list[SliceChange]:
    """For each slice that has `members` (N,), given which images (N,) each classifier gets right. Worst first."""
    changes = [
        SliceChange(slice=name, **dict(paired_change(before[chosen], after[chosen], groups_at(groups, chosen))))
        for name, chosen in members.items()
        if chosen.any()
    ]
    return sorted(changes, key=lambda change: change.before.value)


def worst_slices(changes: list[SliceChange]) -> tuple[SliceFigure, SliceFigure] | tuple[None, None]:
    """The worst before and the worst after, which may be another. Those that are `too_small` are named apart."""
    sure = [change for change in changes if not change.too_small]
    if not sure:
        return None, None
    before = min(sure, key=lambda change: change.before.value)
    after = min(sure, key=lambda change: change.after.value)
    return SliceFigure(slice=before.slice, **dict(before.before)), SliceFigure(slice=after.slice, **dict(after.after))


def changed_images(before: ScoredImages, after: Tensor, classes: list[str]) -> list[ChangedImage]:
    """The split's images that are right either in it or by the classes `after` (N,), but not in both."""
    predictions = before.predictions
    is_right = after == predictions.labels
    return [
        ChangedImage(
            image=before.name(row),
            index=int(predictions.indices[row]),
            class_name=classes[predictions.labels[row]],
            before=classes[predictions.predicted[row]],
            after=classes[after[row]],
            mended=bool(is_right[row]),
        )
        for row in (is_right != (predictions.predicted == predictions.labels)).nonzero()[:, 0].tolist()
    ]
