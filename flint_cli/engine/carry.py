"""Carrying an earlier run's names to a new run."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.illustrations import as_input
from flint_cli.engine.matching import similarity
from flint_cli.engine.names import editing_names
from flint_cli.run.names import JOIN, Names
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.records import Record


@dataclass(frozen=True)
class CarryOptions:
    """Attributes match if their maps correlate by `least` or more."""

    old: Run
    least: float = 0.5


class Match(Record):
    """`attribute` is None for a name that is gone."""

    name: str
    old_attribute: int
    attribute: int | None
    similarity: float


@dataclass(frozen=True, eq=False, repr=False)
class Carried:
    """`new` lists the run's attributes that are like none of `old`'s."""

    run: Run
    old: Run
    matched: list[Match]
    gone: list[Match]
    new: list[int]


def carry(run: Run, images: ImageSet, options: CarryOptions) -> Carried:
    """Find the attribute of `run` most like each that the old run names."""
    old = options.old
    if old.path.resolve() == run.path.resolve():
        raise InputError(f"--from {old.path} is the run being named. Give the new one with --run.")
    if not old.names.by_attribute:
        raise InputError(f"{old.path} has no names to carry. Give some with: flint name N TEXT --run {old.path}")
    images = images.subset(sample_indices(len(images), 5000 if run.manifest.has_small_images else 500, 0))
    alike = similarity(old.model, run.model, _shared_images(old, run, images))
    # Correlation ignores size, so the faint noise of a dead attribute can follow a live one closely.
    alike[:, run.scan.dead] = -1
    matches = []
    for source, name in sorted(old.names.by_attribute.items()):
        score = float(alike[source].max())
        target = int(alike[source].argmax()) if score >= options.least else None
        matches.append(Match(name=name, old_attribute=source, attribute=target, similarity=score))
    matched = [match for match in matches if match.attribute is not None]
    gone = [match for match in matches if match.attribute is None]
    unmatched = (alike.amax(0) < options.least) & ~run.scan.dead
    return Carried(run, old, matched, gone, unmatched.nonzero()[:, 0].tolist())


def adopt(carried: Carried) -> None:
    """Store the names in the run, in place of any earlier match of theirs."""
    with editing_names(carried.run) as names:
        for match in carried.matched + carried.gone:
            _forget(names, match.name)
        for match in carried.matched + carried.gone:
            if match.attribute is None:
                names.gone += [match.name, *match.name.split(JOIN)]
            else:
                names.add(match.attribute, match.name)


def _forget(names: Names, name: str) -> None:
    parts = name.split(JOIN)
    names.gone = [other for other in names.gone if other not in (name, *parts)]
    for attribute, text in list(names.by_attribute.items()):
        if kept := [part for part in text.split(JOIN) if part not in parts]:
            names.by_attribute[attribute] = JOIN.join(kept)
        else:
            del names.by_attribute[attribute]


def _shared_images(old: Run, new: Run, images: ImageSet) -> Iterator[tuple[Tensor, Tensor]]:
    """The new run's images, then the old run's examples: what was named may be missing from the new data."""
    as_old = ImageSet(images.samples, old.preprocessing, new.recipe.data, old.device)
    for indices, pixels in images.batches("Matching attributes"):
        yield as_old.pixels(indices), pixels
    for attribute in old.names.by_attribute:
        if old.examples and (examples := old.examples.of(attribute)):
            pixels = torch.stack([image for image, _ in examples])
            yield as_input(old, pixels), as_input(new, pixels)
