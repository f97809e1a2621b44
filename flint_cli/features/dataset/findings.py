"""All that is measured of a data set."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np
from PIL import Image

from flint_cli.config.data import Data
from flint_cli.data.copies import copy_sets, units
from flint_cli.data.imageset import account_for_unreadable
from flint_cli.data.samples import Samples
from flint_cli.data.sketches import column_cues, image_cues, sketch, small_image
from flint_cli.features.dataset.giveaways import Giveaway, balanced_sample, find_giveaways
from flint_cli.support.files import value_digest
from flint_cli.support.records import Record


class Listing:
    """The images of all splits as one list: the training and test images, or one set. Rows run through them in turn."""

    def __init__(self, given: list[Samples], settings: Data):
        self.settings = settings
        self.splits = _by_split(given)
        parts = list(self.splits.values())
        self.places = [(split, index) for split, part in self.splits.items() for index in range(len(part))]
        self.classes = np.concatenate([part.class_names for part in parts])
        self.group_names = np.concatenate([part.group_names for part in parts])
        self.digests = np.concatenate([part.digests() for part in parts])
        self.group_column = parts[0].group_column if all(part.group_column for part in parts) else None
        shared = [name for name in parts[0].columns if all(name in part.columns for part in parts if part.labelled)]
        self.columns = {name: np.concatenate([part.column(name) for part in parts]) for name in shared}

    @cached_property
    def fingerprint(self) -> str:
        columns = {heading: values.tolist() for heading, values in self.columns.items()}
        sizes = [len(samples) for samples in self.splits.values()]
        return value_digest([self.digests.tobytes().hex(), self.classes.tolist(), columns, sizes, self.group_column])

    def name(self, row: int) -> str:
        split, index = self.places[row]
        return self.splits[split].name(index)

    def image(self, row: int) -> Image.Image:
        split, index = self.places[row]
        return small_image(self.splits[split], index, self.settings)


def _by_split(parts: list[Samples]) -> dict[str, Samples]:
    """Validation images are told from test images again."""
    test = parts[-1]
    names = np.full(len(test), "test") if test.splits is None else test.splits[test.rows]
    tests = {str(name): test.subset(np.flatnonzero(names == name)) for name in dict.fromkeys(names)}
    for spare in test.spare:
        labels = [name if set(spare.classes) <= set(test.classes) else None for name in spare.classes]
        tests[str(spare.splits[0] if spare.splits is not None else "val")] = spare.renamed(labels, test.classes)
    if len(tests) == 1:
        tests = {"test" if len(parts) > 1 else "all": test}
    return {"train": parts[0], **tests} if len(parts) > 1 else tests


class Duplicate(Record):
    """`images` that are one picture, each with its split and class. They are `exact` if their files are the same."""

    images: list[str]
    splits: list[str]
    classes: list[str | None]
    exact: bool
    rows: list[int]


class SharedGroup(Record):
    """A `group` of the `column`, with its number of `images` in each split."""

    column: str
    group: str
    images: dict[str, int]


class DataFindings(Record):
    """`images` counts those of each split, and `ungrouped` those with no group.

    `sample` has the rows that the `giveaways` were measured on.
    """

    images: dict[str, int]
    group_column: str | None
    ungrouped: dict[str, int]
    giveaways: list[Giveaway]
    duplicates: list[Duplicate]
    shared_groups: list[SharedGroup]
    sample: list[int]


def measure(listing: Listing) -> DataFindings:
    parts = [sketch(samples, listing.settings) for samples in listing.splits.values()]
    for samples, own in zip(listing.splits.values(), parts, strict=True):
        faults = {index: fault for index, fault in enumerate(own["fault"]) if fault}
        account_for_unreadable(samples, faults, listing.settings.skip_bad)
    sketches = np.concatenate(parts)
    is_bad = sketches["fault"] != ""
    copies = copy_sets(sketches, listing.digests)
    joined = units(copies, listing.group_names)
    rows = balanced_sample(np.where(is_bad, "", listing.classes), joined)
    giveaways = []
    if len(rows):
        columns = {name: values[rows] for name, values in listing.columns.items() if name != listing.group_column}
        cues = image_cues(sketches[rows]) | column_cues(columns)
        giveaways = find_giveaways(cues, listing.classes[rows], joined[rows])
    return DataFindings(
        images={split: len(samples) for split, samples in listing.splits.items()},
        group_column=listing.group_column,
        ungrouped={split: int((samples.group_names == "").sum()) for split, samples in listing.splits.items()},
        giveaways=giveaways,
        duplicates=[one for one in _duplicates(listing, copies) if not is_bad[one.rows[0]]],
        shared_groups=_shared_groups(listing),
        sample=rows.tolist(),
    )


def _duplicates(listing: Listing, copies: np.ndarray) -> list[Duplicate]:
    """Given each image's set of `copies` (N,). Without splits every set counts, as any split could part it."""
    members = defaultdict(list)
    for row in np.flatnonzero(np.bincount(copies)[copies] > 1).tolist():
        members[copies[row]].append(row)
    found = [
        Duplicate(
            images=[listing.name(row) for row in rows],
            splits=[listing.places[row][0] for row in rows],
            classes=[name or None for name in listing.classes[rows]],
            exact=len(set(listing.digests[rows])) == 1,
            rows=rows,
        )
        for rows in members.values()
    ]
    if len(listing.splits) == 1:
        return found
    return [one for one in found if len(set(one.splits)) > 1 or len(set(one.classes) - {None}) > 1]


def _shared_groups(listing: Listing) -> list[SharedGroup]:
    if not listing.group_column:
        return []
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for group, (split, _) in zip(listing.group_names, listing.places, strict=True):
        counts[group][split] += 1
    return [
        SharedGroup(column=listing.group_column, group=group, images=dict(images))
        for group, images in counts.items()
        if group and len(images) > 1
    ]
