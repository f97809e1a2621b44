"""How a share changed between two classifiers that were tried on the same images."""

import math

from torch import Tensor

from flint_cli.engine.pool import Pool
from flint_cli.run.repair import Change, ChangedImage, Figure, SliceChange, SliceFigure
from flint_cli.support.statistics import Z_95, wilson_interval


def figure(hits: Tensor) -> Figure:
    """The share of `hits` (N,) that are true. N is at least 1."""
    count = int(hits.sum())
    return Figure(value=count / len(hits), interval=wilson_interval(count, len(hits)), images=len(hits))


def paired_change(before: Tensor, after: Tensor) -> Change:
    """The change in the share of true values from `before` (N,) to `after` (N,)."""
    gained = int((after & ~before).sum())
    lost = int((before & ~after).sum())
    return Change(
        before=figure(before),
        after=figure(after),
        change=(gained - lost) / len(before),
        interval=paired_interval(gained, lost, len(before)),
    )


def paired_interval(gained: int, lost: int, count: int) -> list[float]:
    """The 95% interval of (gained - lost) / count, by Agresti and Min (2005).

    Half an image is added to each of the four outcomes, so that a few unchanged images do not pass for certainty.
    """
    total = count + 2
    difference = gained - lost
    half = Z_95 * math.sqrt(gained + lost + 1 - difference**2 / total)
    return [max((difference - half) / total, -1.0), min((difference + half) / total, 1.0)]


def slice_changes(members: dict[str, Tensor], before: Tensor, after: Tensor) -> list[SliceChange]:
    """For each slice that has `members` (N,), given which images (N,) each classifier gets right. Worst first."""
    changes = [
        SliceChange(slice=name, **dict(paired_change(before[chosen], after[chosen])))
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


def changed_images(before: Pool, after: Tensor, classes: list[str]) -> list[ChangedImage]:
    """The pool's images that are right either in it or by the classes `after` (N,), but not in both."""
    readout = before.readout
    is_right = after == readout.labels
    return [
        ChangedImage(
            image=before.name(row),
            index=int(readout.indices[row]),
            class_name=classes[readout.labels[row]],
            before=classes[readout.predicted[row]],
            after=classes[after[row]],
            mended=bool(is_right[row]),
        )
        for row in (is_right != (readout.predicted == readout.labels)).nonzero()[:, 0].tolist()
    ]
