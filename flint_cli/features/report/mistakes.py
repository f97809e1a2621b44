"""Every mistake, the slices that hold them, and the images that a repair mended or broke."""

from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import PurePath

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.features import slices
from flint_cli.features.report.album import Album
from flint_cli.features.report.contents import Report
from flint_cli.run.images import own_split
from flint_cli.run.remembered import stored_suspects
from flint_cli.run.repair import ChangedImage
from flint_cli.run.run import Run
from flint_cli.support.files import Json

MOST_MISTAKES = 20_000
MOST_CHANGES = 2_000
MOST_CHIPS = 4
MEGABYTES = 5


def mistake_lists(report: Report) -> Json:
    """For the page's script. `pictures` is by an image's index, and leaves out those that there is no room for."""
    found = report.slices
    if found is None or not found.labelled:
        summary = "The images were not at hand, so mistakes are not shown."
        if found:
            summary = "These images have no labels, so mistakes are not known."
        return {"summary": summary, "mistakes": [], "mended": [], "broken": [], "pictures": {}}
    wrong = _wrong(found)
    changed = report.repair.changed if report.repair and own_split(report.run, found.images) == "test" else []
    mended = _changed(report.run, [one for one in changed if one.mended])
    broken = _changed(report.run, [one for one in changed if not one.mended])
    by_class = defaultdict(list)
    for entry in wrong:
        by_class[entry["label"]].append(entry)
    # The lists take turns, so that each has some pictures if not all can.
    in_turns = chain.from_iterable(zip_longest(*by_class.values(), mended, broken))
    wanted = list(dict.fromkeys(entry["index"] for entry in in_turns if entry))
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
    return {"summary": summary, "mistakes": wrong, "mended": mended, "broken": broken, "pictures": pictures}


def slice_cards(report: Report, found: slices.Slices) -> Json:
    """The slices, what each class's mistakes have `shared`, and a sentence for each slice too `small` to judge."""
    run = report.run
    cards = [
        {
            "found": one,
            "class_index": run.classes.index(one.class_name),
            "title": slices.slice_name(run, one, report.audit),
            "sentence": slices.slice_figures(one),
            "attributes": [j for condition in one.conditions for j in condition.attributes[:MOST_CHIPS]],
        }
        for one in found.slices
    ]
    shared = [
        (run.classes.index(one.class_name), slices.shared_title(one), slices.shared_lines(one))
        for one in found.by_class
    ]
    return {"slices": cards, "shared": shared, "small": [slices.small_slice_sentence(run, one) for one in found.small]}


def _wrong(found: slices.Slices) -> list[Json]:
    """Classes and `slices` are positions in the page's lists."""
    numbers = {name: c for c, name in enumerate(found.run.answers)}
    split = own_split(found.run, found.images)
    doubted = {(one.index, one.suggested) for one in stored_suspects(found.run) if one.probable and one.split == split}
    within = defaultdict(list)
    for position, members in enumerate(found.members):
        for index in members.tolist():
            within[index, found.slices[position].class_name].append(position)
    return [
        {
            "index": mistake.index,
            "image": _short(mistake.image),
            "label": numbers[mistake.label],
            "predicted": numbers[mistake.predicted],
            "probability": round(mistake.probability, 2),
            "attributes": mistake.attributes[:2] if mistake.agrees else [],
            "agrees": mistake.agrees,
            "slices": within[mistake.index, mistake.label],
            "is_mislabelled": (mistake.index, mistake.predicted) in doubted,
        }
        for mistake in found.mistakes[:MOST_MISTAKES]
    ]


def _changed(run: Run, changed: list[ChangedImage]) -> list[Json]:
    numbers = {name: c for c, name in enumerate(run.classes)}
    return [
        {"index": one.index, "image": _short(one.image)}
        | {"label": numbers[one.class_name], "before": numbers[one.before], "predicted": numbers[one.after]}
        for one in changed[:MOST_CHANGES]
    ]


def _short(image: str) -> str:
    """The folder and the name. A page that is passed on has no use for the rest of a path."""
    return "/".join(PurePath(image).parts[-2:])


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
