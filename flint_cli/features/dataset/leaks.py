"""Copies that cross a split or a class, and groups that cross a split."""

from collections import Counter, defaultdict

import numpy as np

from flint_cli.features.dataset.listing import Listing
from flint_cli.support.records import Record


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


def find_duplicates(listing: Listing, copies: np.ndarray) -> list[Duplicate]:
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


def find_shared_groups(listing: Listing) -> list[SharedGroup]:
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
