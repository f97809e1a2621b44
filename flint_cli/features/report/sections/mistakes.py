"""Every mistake, the slices that hold them, and the images that a repair mended or broke."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePath

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.features.report.contents import Report
from flint_cli.features.report.sections.pictures import Album
from flint_cli.features.slices import (
    Line,
    Slice,
    Slices,
    shared_lines,
    shared_title,
    slice_figures,
    slice_name,
    small_slice_sentence,
)
from flint_cli.run.images import own_split
from flint_cli.run.remembered import stored_suspects
from flint_cli.run.repair import ChangedImage
from flint_cli.run.run import Run

MOST_MISTAKES = 20_000
MOST_CHANGES = 2_000
MOST_CHIPS = 4
MEGABYTES = 5


@dataclass(frozen=True)
class Wrong:
    """The image at `index` of the set. Classes and `slices` are positions in the page's lists."""

    index: int
    image: str
    label: int
    predicted: int
    probability: float
    attributes: list[int]
    agrees: bool
    slices: list[int]
    is_mislabelled: bool


@dataclass(frozen=True)
class Changed:
    index: int
    image: str
    label: int
    before: int
    predicted: int


@dataclass(frozen=True)
class SliceCard:
    found: Slice
    class_index: int
    title: str
    sentence: str
    attributes: list[int]


@dataclass(frozen=True)
class SharedCard:
    class_index: int
    title: str
    lines: list[Line]


@dataclass(frozen=True)
class Mistakes:
    """`pictures` is by an image's index, and leaves out those that there is no room for.

    `small` has a sentence for each slice that is too small to judge.
    """

    summary: str
    slices: list[SliceCard] = field(default_factory=list)
    wrong: list[Wrong] = field(default_factory=list)
    mended: list[Changed] = field(default_factory=list)
    broken: list[Changed] = field(default_factory=list)
    pictures: dict[int, str] = field(default_factory=dict)
    shared: list[SharedCard] = field(default_factory=list)
    small: list[str] = field(default_factory=list)


def mistakes_section(report: Report) -> Mistakes:
    found = report.slices
    if found is None:
        return Mistakes("The images were not at hand, so mistakes are not shown.")
    if not found.labelled:
        return Mistakes("These images have no labels, so mistakes are not known.")
    wrong = _wrong(found)
    changed = report.repair.changed if report.repair and own_split(report.run, found.images) == "test" else []
    mended = _changed(report.run, changed, mended=True)
    broken = _changed(report.run, changed, mended=False)
    by_class = defaultdict(list)
    for entry in wrong:
        by_class[entry.label].append(entry.index)
    wanted = _in_turns([*by_class.values(), *([entry.index for entry in entries] for entries in (mended, broken))])
    pictures = _pictures(found.images, wanted) if report.run.recipe.thumbnails else {}
    unit = "labelled images" if report.run.task.has_one_answer else found.unit
    summary = f"The classifier is wrong on {len(found.mistakes):,} of {found.labelled:,} {unit}."
    if len(wrong) < len(found.mistakes):
        summary += f" The {len(wrong):,} of which it is surest are here, and flint slices lists them all."
    elif wrong:
        summary += " All are here."
    if len(mended) + len(broken) < len(changed):
        summary += " Only some of the images that the repair changed fit here; repair.json lists them all."
    if pictures and len(pictures) < len(wanted):
        summary += f" To keep this file small, only {len(pictures):,} have a picture."
    cards = [
        SliceCard(
            found=one,
            class_index=report.run.classes.index(one.class_name),
            title=slice_name(report.run, one, report.audit),
            sentence=slice_figures(one),
            attributes=[j for condition in one.conditions for j in condition.attributes[:MOST_CHIPS]],
        )
        for one in found.slices
    ]
    shared = [
        SharedCard(report.run.classes.index(one.class_name), shared_title(one), shared_lines(one))
        for one in found.by_class
    ]
    small = [small_slice_sentence(report.run, one) for one in found.small]
    return Mistakes(summary, cards, wrong, mended, broken, pictures, shared, small)


def _wrong(found: Slices) -> list[Wrong]:
    numbers = {name: c for c, name in enumerate(found.run.answers)}
    split = own_split(found.run, found.images)
    doubted = {(one.index, one.suggested) for one in stored_suspects(found.run) if one.probable and one.split == split}
    within = defaultdict(list)
    for position, members in enumerate(found.members):
        for index in members.tolist():
            within[index, found.slices[position].class_name].append(position)
    return [
        Wrong(
            index=mistake.index,
            image=_short(mistake.image),
            label=numbers[mistake.label],
            predicted=numbers[mistake.predicted],
            probability=round(mistake.probability, 2),
            attributes=mistake.attributes[:2] if mistake.agrees else [],
            agrees=mistake.agrees,
            slices=within[mistake.index, mistake.label],
            is_mislabelled=(mistake.index, mistake.predicted) in doubted,
        )
        for mistake in found.mistakes[:MOST_MISTAKES]
    ]


def _changed(run: Run, changed: list[ChangedImage], mended: bool) -> list[Changed]:
    numbers = {name: c for c, name in enumerate(run.classes)}
    return [
        Changed(one.index, _short(one.image), numbers[one.class_name], numbers[one.before], numbers[one.after])
        for one in changed
        if one.mended == mended
    ][:MOST_CHANGES]


def _short(image: str) -> str:
    """The folder and the name. A page that is passed on has no use for the rest of a path."""
    return "/".join(PurePath(image).parts[-2:])


def _in_turns(groups: list[list[int]]) -> list[int]:
    """The first of each group, then the second, so that every group has some pictures if not all can."""
    ranked = sorted((rank, number, index) for number, group in enumerate(groups) for rank, index in enumerate(group))
    return list(dict.fromkeys(index for _, _, index in ranked))


def _pictures(images: ImageSet, indices: list[int]) -> dict[int, str]:
    # As large as the allowance lets them be, as the reader can enlarge them.
    album = Album(256 if len(indices) <= 200 else 128 if len(indices) <= 600 else 80, MEGABYTES)
    pictures: dict[int, str] = {}
    for start in range(0, len(indices), images.batch_size):
        batch = indices[start : start + images.batch_size]
        for index, pixels in zip(batch, images.pixels(torch.tensor(batch)), strict=True):
            if album.is_full:
                return pictures
            pictures[index] = album.add(pixels)
    return pictures
