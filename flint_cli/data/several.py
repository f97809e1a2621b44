"""Labels for a model that gives an image any number of classes, from whatever the data have."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.annotations import object_names
from flint_cli.data.samples import UNLABELLED, Samples, Source
from flint_cli.data.sheet import plain
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

# Pascal VOC's names for COCO's classes.
ALIASES = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def with_ticks(source: Source, settings: Data) -> Source:
    """The source's own ticks, or those that its class folders or the annotations in `data.subject` amount to."""
    if source.train.ticks is not None:
        return source
    parts = [part for part in (source.train, source.test) if part]
    is_labelled = len(source.train.classes) > 1
    found = object_names(settings.subject, parts) if settings.subject and not is_labelled else {}
    classes = source.train.classes if is_labelled else _in_order({name for own in found.values() for name in own})

    def ticked(samples: Samples) -> Samples:
        if is_labelled:
            ticks = np.where(samples.labels[:, None] < 0, UNLABELLED, samples.labels[:, None] == range(len(classes)))
            return samples.with_ticks(ticks, classes)
        lists = [found.get(samples.name(index)) for index in range(len(samples))]
        rows = [[UNLABELLED if own is None else name in own for name in classes] for own in lists]
        return samples.with_ticks(np.array(rows).reshape(len(samples), len(classes)), classes)

    return _changed(source, ticked)


def ticks_for(source: Source, classes: list[str]) -> Source:
    """With a column for each of `classes`. It is unknown for those that the data lack."""
    found = source.train.classes
    names = [class_for(name, classes) for name in found]
    if found and not any(names):
        raise InputError(
            f"The model has none of the data's classes, {listing(found)}. Its classes are {listing(classes)}. "
            "Name its outputs in order with --classes, or map the data's names with data.rename."
        )
    if extra := [name for name, match in zip(found, names, strict=True) if match is None]:
        log.warning(f"The model has no class for {listing(extra)}, so those labels are not used. See data.rename.")
    return _changed(source, lambda samples: samples.renamed(names, classes))


def one_column(source: Source, output: int, classes: list[str]) -> Source:
    """Ticks as the labels no and yes, by the column of one `output`."""
    if output >= len(source.train.classes):
        raise InputError(f"The table has no column for output {output}. Name one in data.columns.label.")
    log.info(f"Output {output} is judged by the column {source.train.classes[output]}.")

    def labelled(samples: Samples) -> Samples:
        return replace(samples, labels=samples.targets[:, output].astype(np.int64), classes=classes, ticks=None)

    return _changed(source, labelled)


def class_for(name: str, classes: list[str]) -> str | None:
    """The class that a label means: by any spelling, or by its position if it is a bare number, as YOLO's are."""
    if name in classes:
        return name
    alike = [other for other in classes if _meaning(other) == _meaning(name)]
    if len(alike) == 1:
        return alike[0]
    return classes[int(name)] if name.isdecimal() and int(name) < len(classes) else None


def _meaning(name: str) -> str:
    return ALIASES.get(plain(name), plain(name) or name)


def _in_order(names: set[str]) -> list[str]:
    if names and all(name.isdecimal() for name in names):
        return [str(number) for number in range(max(map(int, names)) + 1)]
    return sorted(names)


def _changed(source: Source, change: Callable[[Samples], Samples]) -> Source:
    return replace(source, train=change(source.train), test=change(source.test) if source.test else None)
