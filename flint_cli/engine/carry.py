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
from flint_cli.engine.pool import open_pool
from flint_cli.engine.specimens import Specimen, Tag, read_specimens, take_specimen, write_specimens
from flint_cli.engine.stored_audit import stored_audit
from flint_cli.run.names import JOIN, Names
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.records import Record

# Of the new images, for the old run to pick regions and controls from.
SPECIMEN_IMAGES = 160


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
    """`new` lists the run's attributes that are like none of `old`'s. `specimens` are the names' regions."""

    run: Run
    old: Run
    matched: list[Match]
    gone: list[Match]
    new: list[int]
    specimens: list[Specimen]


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
    return Carried(run, old, matched, gone, unmatched.nonzero()[:, 0].tolist(), _specimens(run, old, images, matches))


def adopt(carried: Carried) -> None:
    """Store the names in the run, in place of any earlier match of theirs."""
    with editing_names(carried.run) as names:
        for earlier in read_specimens(carried.run):
            if any(match.name == earlier.tag.name for match in carried.matched + carried.gone):
                _forget(names, earlier.tag.name, earlier.tag.attribute)
        write_specimens(carried.run, carried.specimens)
        for match in carried.matched + carried.gone:
            if match.attribute is None:
                names.gone += [match.name, *match.name.split(JOIN)]
            else:
                names.add(match.attribute, match.name)


def _forget(names: Names, name: str, attribute: int | None) -> None:
    """Undo an earlier carrying. A name that a person gave to another attribute stays."""
    parts = name.split(JOIN)
    names.gone = [other for other in names.gone if other not in (name, *parts)]
    if attribute is None or attribute not in names.by_attribute:
        return
    if kept := [part for part in names.by_attribute[attribute].split(JOIN) if part not in parts]:
        names.by_attribute[attribute] = JOIN.join(kept)
    else:
        del names.by_attribute[attribute]


def _specimens(run: Run, old: Run, images: ImageSet, matches: list[Match]) -> list[Specimen]:
    samples = images.samples.subset(sample_indices(len(images), SPECIMEN_IMAGES, 0))
    pool = open_pool(old, ImageSet(samples, old.preprocessing, run.recipe.data, old.device))
    audited = stored_audit(old)
    specimens = []
    for match in matches:
        home = int(old.scan.top_values[:, match.old_attribute].sum(1).argmax())
        look = audited.concepts.look_of(match.old_attribute) if audited else None
        if old.preprocessing.channels != run.preprocessing.channels:
            look = None
        frame = audited is not None and audited.concepts.is_frame(match.old_attribute)
        tag = Tag(name=match.name, attribute=match.attribute, class_name=old.classes[home], look=look, frame=frame)
        specimens.append(take_specimen(run, old, pool, match.old_attribute, tag))
    return specimens


def _shared_images(old: Run, new: Run, images: ImageSet) -> Iterator[tuple[Tensor, Tensor]]:
    """The new run's images, then the old run's examples: what was named may be missing from the new data."""
    as_old = ImageSet(images.samples, old.preprocessing, new.recipe.data, old.device)
    for indices, pixels in images.batches("Matching attributes"):
        yield as_old.pixels(indices), pixels
    for attribute in old.names.by_attribute:
        if old.examples and (examples := old.examples.of(attribute)):
            pixels = torch.stack([image for image, _ in examples])
            yield as_input(old, pixels), as_input(new, pixels)
