"""Before and after as rows of text, for a repair and a comparison alike."""

from pathlib import Path

from flint_cli.output.base import write_rows
from flint_cli.output.summary import Rows, percent, percents
from flint_cli.run.repair import LEAST_IMAGES, Change, ChangedImage, Figure, Judged, SliceChange, SliceFigure

CHANGE_HEADINGS = ("Measure", "Before (95%)", "After (95%)", "Change in points (95%)", "Images")
SHOWN = 12


def figure_words(figure: Figure | None) -> str:
    return f"{percent(figure.value)} ({percents(figure.interval)})" if figure else "not measured"


def points(change: float, interval: list[float]) -> str:
    return f"{100 * change:+z.1f} ({100 * interval[0]:+z.1f} to {100 * interval[1]:+z.1f})"


def change_row(name: str, change: Change) -> tuple[str, ...]:
    figures = map(figure_words, (change.before, change.after))
    return (name, *figures, points(change.change, change.interval), f"{change.before.images:,}")


def judged_figures(judged: Judged) -> list[tuple[str, Change]]:
    figures = {"balanced accuracy": judged.balanced_accuracy, "worst class": judged.worst_class, "AUC": judged.auc}
    return [(f"{judged.on.capitalize()} images: {name}", change) for name, change in figures.items() if change]


def worst_row(before: SliceFigure | None, after: SliceFigure | None) -> tuple[str, ...]:
    """The two may be different slices, so their difference has no paired interval."""
    if not before or not after:
        return ("Worst slice", "not measured", "not measured", "", "")
    change = f"{100 * (after.value - before.value):+z.1f}"
    return ("Worst slice", figure_words(before), figure_words(after), change, f"{before.images:,}; {after.images:,}")


def slice_rows(changes: list[SliceChange], worst: list[SliceFigure | None]) -> Rows:
    """The worst slices, then those that moved beyond doubt, most first, then those too small to be the worst."""
    names = {figure.slice for figure in worst if figure}
    shown = [change for change in changes if change.slice in names or change.rose or change.fell]
    shown = [change for change in shown if not change.too_small]
    shown.sort(key=lambda change: (change.slice not in names, -abs(change.change)))
    rows = [change_row(f"Accuracy on {change.slice}", change) for change in shown[:SHOWN]]
    return rows + _small_rows([change for change in changes if change.too_small])


def _small_rows(small: list[SliceChange]) -> Rows:
    """Worst first."""
    ordered = sorted(small, key=lambda change: change.after.value)
    rows = [change_row(f"Too small to count as worst: {change.slice}", change) for change in ordered[:SHOWN]]
    if len(small) > SHOWN:
        rows.append((f"And {len(small) - SHOWN:,} more with under {LEAST_IMAGES} images", "", "", "", ""))
    return rows


def write_changed(folder: Path, changed: list[ChangedImage]) -> str:
    rows = (image.to_dict() | {"change": "mended" if image.mended else "broken"} for image in changed)
    return write_rows(folder / "changed.csv", ("image", "class", "before", "after", "change"), rows)
