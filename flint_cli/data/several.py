"""Labels for a model that gives an image any number of classes, from whatever the data have."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.annotations.objects import Objects
from flint_cli.data.annotations.readers import read_regions
from flint_cli.data.labels import SEPARATORS, class_for, names_in, numbered_class
from flint_cli.data.samples import BY_LIST, UNLABELLED, Samples, Source
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log


def with_ticks(source: Source, settings: Data, are_own_images: bool = True) -> Source:
    """The source's own ticks, or those that its class folders or the classes of its boxes amount to.

    `data.subject` must be about the images, unless they may not be the recipe's own.
    """
    if source.train.ticks is not None:
        return source
    if len(source.train.classes) > 1:
        return source.changed(_one_hot)
    given = [Path(place).expanduser() for place in (settings.subject, source.train.annotations) if place]
    given = [path for path in given if path.exists() and source.train.are_files]
    found = None
    for path in given:
        _, annotated = read_regions(path, source.parts)
        if isinstance(annotated, Objects) and annotated.classes:
            found = _renamed(annotated, settings.rename)
            break
        if are_own_images and not (annotated.regions if isinstance(annotated, Objects) else annotated):
            raise InputError(f"{path} annotates none of these images, such as {source.train.name(0)}. Check its names.")
    if found is None:
        return source.changed(lambda samples: samples.with_ticks(np.zeros((len(samples), 0)), []))

    def ticked(samples: Samples) -> Samples:
        ticks = found.ticks(samples.names)
        if (ticks == UNLABELLED).all():
            log.warning(f"No image in {samples.origin} is annotated. Their labels are unknown, and give no accuracy.")
        return replace(samples.with_ticks(ticks, found.classes), covers=tuple(found.listed) or None)

    order = found.classes if found.may_be_numbered else None
    return replace(source.changed(ticked), named=not found.is_numbered, order=order, ordered_by=found.ordered_by)


def ticks_for(source: Source, classes: list[str], rename: Mapping[str, str]) -> Source:
    """With a column for each of `classes`. One that the data lack is absent where they would have named it."""
    found = source.train.classes
    by_number = not source.named or (source.order is not None and not any(name.isdecimal() for name in classes))
    meant = [_classes_in(name, classes, rename, by_number) for name in found]
    if found and not any(meant):
        raise InputError(
            f"The model has none of the data's classes, {listing(found)}. Its classes are {listing(classes)}. "
            "Name its outputs in order with --classes, or map the data's names with data.rename."
        )
    if extra := [name for name, own in zip(found, meant, strict=True) if not own]:
        log.warning(f"The model has no class for {listing(extra)}, so those labels are not used. See data.rename.")

    def matched(samples: Samples) -> Samples:
        is_known = (samples.targets != UNLABELLED).any(1, keepdims=True) | (not found)
        are_covered = [samples.covers is None or bool(class_for(name, list(samples.covers))) for name in classes]
        return samples.merged(meant, classes, is_known & np.array(are_covered, bool))

    return source.changed(matched)


def one_column(source: Source, output: int, classes: list[str]) -> Source:
    """Ticks as the labels no and yes, by the column of one `output`."""
    if output >= len(source.train.classes):
        raise InputError(f"The table has no column for output {output}. Name one in data.columns.label.")
    log.info(f"Output {output} is judged by the column {source.train.classes[output]}.")

    def labelled(samples: Samples) -> Samples:
        return replace(samples, labels=samples.targets[:, output].astype(np.int64), classes=classes, ticks=None)

    return source.changed(labelled)


def _renamed(found: Objects, rename: Mapping[str, str]) -> Objects:
    """Numbers stay positions, unless `rename` names them all."""
    if found.is_numbered and not all(name in rename for name in found.classes):
        return found
    if found.is_numbered:
        found = replace(found, listed=found.classes, ordered_by=BY_LIST)
    return found.renamed(lambda name: rename.get(name, name))


def _one_hot(samples: Samples) -> Samples:
    labels = samples.labels[:, None]
    ticks = np.where(labels == UNLABELLED, UNLABELLED, labels == range(len(samples.classes)))
    return replace(samples.with_ticks(ticks, samples.classes), covers=None)


def _classes_in(label: str, classes: list[str], rename: Mapping[str, str], by_number: bool) -> list[str]:
    """The class that a label means. A table with few lists may not have shown that `cat dog` is one."""
    one = numbered_class(label, classes, rename) if by_number and label.isdecimal() else class_for(label, classes)
    for separator in () if one else SEPARATORS:
        names = [class_for(name, classes) for name in names_in(label, separator)]
        if len(names) > 1 and all(names):
            return list(filter(None, names))
    return [one] if one else []
