"""From a recipe's data settings to training and test samples with one class list."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flint_cli.config.data import NO_COLUMN, Data
from flint_cli.config.recipe import Recipe
from flint_cli.data.arrays import dataset_folder, read_arrays, read_quickdraw
from flint_cli.data.dataset_yaml import YAML_SUFFIXES
from flint_cli.data.folders import entries, image_files
from flint_cli.data.labels import as_flag, meaning
from flint_cli.data.layouts import read_folder, read_yaml
from flint_cli.data.lookup import composed
from flint_cli.data.samples import Samples, Source, sample_indices
from flint_cli.data.several import one_column, ticks_for, with_ticks
from flint_cli.data.table import TABLE_SUFFIXES, read_table
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ledger import account
from flint_cli.support.progress import log


@dataclass(frozen=True)
class Splits:
    """`held_out` says that `test` was cut from the training images here."""

    train: Samples
    test: Samples
    held_out: bool


def read_source(settings: Data) -> Source:
    """List the recipe's data. Both splits come back with the same class list, matched by name."""
    if not (settings.path or settings.dataset):
        raise InputError("The recipe names no data. Pass --data PATH.")
    source = _recognise(Path(settings.path or dataset_folder(str(settings.dataset))), settings)
    if settings.columns.group not in (None, NO_COLUMN) and not source.train.group_column:
        raise InputError(f"data.columns.group is '{settings.columns.group}', but the data have no table of labels.")
    splits = source.parts
    if not source.train.are_files:
        account(Path(settings.path or str(settings.dataset)), "images", sum(map(len, splits)), {})
    spelt = [list(map(composed, split.classes)) for split in splits]
    if source.order is None:
        _warn_of_twins(spelt[0], settings)
    known = [*spelt[0], *(settings.classes or ())]
    spelt[1:] = [[_match(name, known) or name for name in found] for found in spelt[1:]]
    # The order is that of the names on disk, which is what a model trained on these folders follows.
    on_disk = sorted({name for found in spelt for name in found}, key=None if source.named else int)
    ordered = [_match(name, on_disk) or name for name in map(composed, source.order or on_disk)]
    ordered += sorted(set(on_disk) - set(ordered))
    classes = list(dict.fromkeys(settings.rename.get(name, name) for name in ordered))
    names = [[settings.rename.get(name, name) for name in found] for found in spelt]
    splits = [split.renamed(found, classes) for split, found in zip(splits, names, strict=True)]
    return replace(source, train=splits[0], test=splits[1] if len(splits) > 1 else None)


def label_source(source: Source, classes: list[str], recipe: Recipe) -> Source:
    """Index the source's labels by `classes`. For one output of a multi-label model they may not apply."""
    if recipe.model.has_several_answers:
        return ticks_for(with_ticks(source, recipe.data, are_own_images=False), classes, recipe.data.rename)
    if source.train.ticks is not None and recipe.model.output is not None:
        return one_column(source, recipe.model.output if len(source.train.classes) > 1 else 0, classes)
    if source.train.ticks is not None:
        raise InputError(
            "These data give an image several classes, or none, and the model is read as giving it one. Pass "
            "--set model.task=multi-label to a new run, or choose one column with --set data.columns.label=HEADING. "
            "If each cell is one class, pass --set data.multi_label=false."
        )
    flags = [as_flag(name) for name in source.train.classes]
    if recipe.model.output is not None and flags and None not in flags:
        names = [classes[bool(flag)] for flag in flags]
        return source.changed(lambda part: part.renamed(names, classes))
    if recipe.model.output is None or set(source.train.classes) <= set(classes):
        return with_classes(source, classes)
    log.warning(f"The data's classes are not {listing(classes)}, so their labels are not used.")
    return source.changed(lambda part: part.renamed([None] * len(part.classes), classes))


def with_classes(source: Source, classes: list[str]) -> Source:
    names = _matches(source, classes)
    return source.changed(lambda part: part.renamed(names, classes))


def _matches(source: Source, classes: list[str]) -> Sequence[str | None]:
    """The class of each name in the data. Bare numbers are outputs, as are a table's beside classes that are words."""
    found = source.train.classes
    if not source.named and not set(found) <= set(classes):
        if len(found) > len(classes):
            raise InputError(f"The data have {len(found)} classes but only {len(classes)} are named.")
        return classes[: len(found)]
    names = [_match(name, classes) for name in found]
    unknown = [name for name, match in zip(found, names, strict=True) if match is None]
    if not unknown:
        return names
    outputs = {meaning(str(output)): name for output, name in enumerate(classes)}
    are_words = not any(name.isdecimal() for name in classes)
    if source.order and are_words and all(meaning(name) in outputs for name in found):
        names = [outputs[meaning(name)] for name in found]
        pairs = (f"{number} is {name}" for number, name in zip(found, names, strict=True))
        log.info(f"The table's labels number the outputs: {listing(pairs, 3)}")
        return names
    raise InputError(
        f"The data have classes that the model lacks: {listing(unknown)}. Its classes are "
        f"{listing(classes)}. Rename or remove those, or map them with data.rename."
    )


def _match(name: str, classes: list[str]) -> str | None:
    """`name`, or the one class that is another spelling of it. Some class files put the output first: `0 cat`."""
    if name in classes:
        return name
    wanted = meaning(name)
    alike = {other for other in classes if wanted in (meaning(other), meaning(re.sub(r"^\d+ ", "", other)))}
    return alike.pop() if len(alike) == 1 else None


def _warn_of_twins(folders: list[str], settings: Data) -> None:
    """Folders that differ only in spelling stay two classes, as they were when the model was trained on them."""
    families = defaultdict(list)
    for name in folders:
        if name not in settings.rename and not settings.classes:
            families[meaning(name)].append(name)
    if twins := [" and ".join(family) for family in families.values() if len(family) > 1]:
        log.warning(
            f"The folders {listing(twins, 3)} differ only in case or spelling, and are taken for different classes. "
            "If they are one, merge them, or map one to the other with data.rename."
        )


def split_source(source: Source, settings: Data, seed: int) -> Splits:
    """Keep the source's test split, or hold out a seeded share of every class."""
    train, test = (source.train, source.test) if source.test else _hold_out(source.train, settings.holdout, seed)
    if settings.validate_only:
        train, test = _hold_out(train, settings.holdout, seed)
    train = train.subset(sample_indices(len(train), settings.limit, seed))
    for limit in (settings.limit, settings.test_limit):
        test = test.subset(sample_indices(len(test), limit, seed))
    return Splits(train, test, held_out=source.test is None or settings.validate_only)


def _hold_out(samples: Samples, share: float, seed: int) -> tuple[Samples, Samples]:
    random = np.random.RandomState(seed)  # Its stream, unlike Generator's, is fixed across NumPy versions.
    chosen = _whole_groups(samples, share, random) if samples.group_column else _of_each_class(samples, share, random)
    return samples.subset(np.flatnonzero(~chosen)), samples.subset(np.flatnonzero(chosen))


def _of_each_class(samples: Samples, share: float, random: np.random.RandomState) -> np.ndarray:
    chosen = np.zeros(len(samples), bool)
    for label in np.unique(samples.labels):
        members = random.permutation(np.flatnonzero(samples.labels == label))
        chosen[members[: min(max(round(len(members) * share), 1), len(members) - 1)]] = True
    return chosen


def _whole_groups(samples: Samples, share: float, random: np.random.RandomState) -> np.ndarray:
    """Which images (N,) are held out. A group is taken if that brings its classes nearer to their `share`."""
    _, labels, totals = np.unique(samples.labels, return_inverse=True, return_counts=True)
    order = samples.groups.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(samples.groups[order])) + 1)
    taken = np.zeros_like(totals)
    chosen = np.zeros(len(samples), bool)
    for number in random.permutation(len(groups)):
        present, counts = np.unique(labels[groups[number]], return_counts=True)
        before, after = (held / totals[present] for held in (taken[present], taken[present] + counts))
        is_nearer = np.abs(after - share).sum() < np.abs(before - share).sum()
        if (is_nearer or not before.all()) and (after < 1).all():
            taken[present] += counts
            chosen[groups[number]] = True
    if not chosen.any():
        raise InputError(
            f"No group in '{samples.group_column}' can be held out, as each has all the images of some class. "
            "Give a test split, or pass --set data.columns.group=none."
        )
    return chosen


def _recognise(path: Path, settings: Data) -> Source:
    if not path.exists():
        raise InputError(f"There are no data at {path}. If they have moved, pass --data PATH.")
    if path.is_file():
        if path.suffix.lower() in TABLE_SUFFIXES:
            return read_table(path, settings).by_split()
        if path.suffix.lower() in YAML_SUFFIXES:
            return read_yaml(path, settings)
        if path.name.endswith(".tar.gz") and (arrays := read_arrays([path])):
            return arrays
        raise InputError(f"{path} is a single file. --data takes the set's folder, or a table saved as CSV.")
    contents = entries(path)
    files = [entry for entry in contents if entry.is_file()]
    folders = [entry for entry in contents if entry.is_dir()]
    if arrays := read_arrays(files):
        return arrays
    if next(image_files(path), None) is None:
        if found := [file for file in files if file.suffix == ".npy"]:
            return read_quickdraw(found)
        if len(folders) == 1:  # Unpacking an archive leaves one wrapping folder, as does torchvision's MNIST/raw.
            return _recognise(folders[0], settings)
    return read_folder(path, settings)
