"""How a folder of images is divided into splits and classes."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.annotations.readers import annotation_files
from flint_cli.data.dataset_yaml import DatasetYaml
from flint_cli.data.folders import Contents, below, entries
from flint_cli.data.formats import OTHER_PICTURES
from flint_cli.data.samples import Samples, Source
from flint_cli.data.split_names import pair_splits, split_kind, split_name, splits_named
from flint_cli.data.split_tables import SplitTables
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log
from flint_cli.support.yaml_text import read_mapping

# A split's name, and the folder or table of its images.
Place = tuple[str, Path]


def read_yaml(path: Path, settings: Data) -> Source:
    stated = DatasetYaml(path, read_mapping(path))
    root = path.parent / str(stated.content.get("path") or "")
    root = root.resolve() if root.is_dir() else path.parent
    return read_folder(root, settings, stated.splits(root))


def read_folder(root: Path, settings: Data, declared: list[Place] | None = None) -> Source:
    contents = Contents.of(root)
    if not contents.images:
        raise _no_images(root)
    tables = SplitTables(contents, settings)
    annotations = annotation_files(contents)
    home = _home(contents, root)
    places = declared or _find_places(contents, home, tables)
    source = _with_splits(places, contents, home, tables, annotations) if len(places) > 1 else None
    if source is None:
        whole = _of_place(contents, home, tables, places[0][1]) if len(places) == 1 else _undivided(contents, home)
        source = Source(tables.label(whole, in_own_order=True)).by_split()
    used = [path for part in source.parts for path in part.images]
    spare = [path for part in source.parts for further in part.spare for path in further.images]
    unused = {**tables.unlisted, "of a further split": spare, "annotations": annotations}
    contents.account([*used, *tables.read], unused)
    lacks_classes = len(source.train.classes) < 2
    unread = [path.name for path in tables.tables if path not in tables.read]
    if lacks_classes and unread and not annotations:
        log.warning(f"{root} has no class folders. If {listing(unread, 3)} holds the labels, pass that file as --data.")
    own = root if annotations and lacks_classes else None
    source = source.changed(lambda part: replace(part, masks=contents.masks, annotations=own))
    return replace(tables.ordered, train=source.train, test=source.test) if tables.ordered else source


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def _find_places(contents: Contents, home: Path, tables: SplitTables) -> list[Place]:
    """Of the training split and then of the others: by a YAML file, by folders or by tables, in that order."""
    if stated := DatasetYaml.inside(contents.root):
        with suppress(InputError):  # It may have been written for another place.
            return stated.splits(contents.root)
    # train_labels/ is no split, but an empty test/ is one, and stops the command.
    named = [folder for folder in _subfolders(home) if split_name(folder.name)]
    train, tests = pair_splits([folder for folder in named if split_kind(folder.name) or contents.under(folder)])
    if not (train and tests):
        train, tests = tables.of_splits()
    return [(path.name, path) for path in (train, *tests)] if train else []


def _home(contents: Contents, folder: Path) -> Path:
    """The folder that holds the splits or classes. Archives wrap them in others, and many sets have an images/."""
    images = contents.under(folder)
    depth = len(folder.parts)
    sizes = Counter(path.parts[depth] for path in images)
    if any(map(split_kind, sizes)):
        return folder
    nested = dict.fromkeys(path.parts[depth] for path in images if len(path.parts) > depth + 2)
    for name in nested:
        is_whole = len(sizes) == 1 and images[0].parent != folder / name
        is_most = len(nested) == 1 and sizes[name] > len(images) / 2 and all(pair_splits(_subfolders(folder / name)))
        if is_whole or is_most or name.lower() == "images":
            if others := [other for other in sizes if other != name]:
                log.warning(f"Reading {folder / name}, and leaving out the images beside it: {listing(others, 3)}.")
            return _home(contents, folder / name)
    return folder


def _with_splits(
    places: list[Place], contents: Contents, home: Path, tables: SplitTables, annotations: list[Path]
) -> Source | None:
    """None if the only tables are of test images, and leave nothing labelled to train on."""

    def read(name: str, path: Path) -> Samples:
        samples = _of_place(contents, home, tables, path)
        if not len(samples):
            raise InputError(f"{path} lists none of the images in {home}. Mend its paths, or remove it.")
        return replace(samples, splits=np.full(len(samples.images), name, object))

    is_rest = places[0][1] == contents.root
    train = _of_folder(contents, home) if is_rest else read(*places[0])
    tests = [read(*place) for place in places[1:]]
    if is_rest:
        tested = {os.path.realpath(path) for test in tests for path in test.images}
        train = train.only(np.flatnonzero([os.path.realpath(path) not in tested for path in train.images]))
        if not len(train) or not (train := tables.label(train, kinds=())).has_labels:
            return None
    # Competitions ship a labelled val/ beside an unlabelled test/.
    annotated = {kind for path in annotations for kind in splits_named(path.relative_to(contents.root))}
    are_annotated = [not annotated.isdisjoint(splits_named(Path(name))) for name, _ in places[1:]]
    have_labels = [test.has_labels or is_annotated for test, is_annotated in zip(tests, are_annotated, strict=True)]
    chosen = have_labels.index(True) if any(have_labels) else 0
    if train.has_labels and not any(have_labels) and places[1][1] in tables.read:
        return Source(train, None)
    shown = [os.path.relpath(path, home) + "/" * path.is_dir() for _, path in places]
    log.info(f"Data: split for training on {'the rest' if is_rest else shown[0]} and testing on {shown[chosen + 1]}")
    test = tests.pop(chosen)
    return Source(train, replace(test, spare=tuple(tests)))


def _of_place(contents: Contents, home: Path, tables: SplitTables, place: Path) -> Samples:
    if place.is_dir():
        return tables.label(_of_folder(contents, place))
    return tables.listed_in(place, _of_folder(contents, home))


def _undivided(contents: Contents, home: Path) -> Samples:
    folders = [home / name for name in dict.fromkeys(path.parts[len(home.parts)] for path in contents.under(home))]
    folders = [folder for folder in folders if folder.is_dir()]
    train, tests = pair_splits(folders)
    if len(folders) == 1 and (train or tests):
        return _of_folder(contents, folders[0])
    if tests and len(tests) == len(folders):
        names = listing(folder.name for folder in folders)
        raise InputError(f"{home} holds {names} but no train folder. Point --data at one of them.")
    if train and any(path.parent != train for path in contents.under(train)):
        others = listing(folder.name for folder in folders if folder != train)
        raise InputError(
            f"{home} holds {others} beside {train.name}. Name the test split test or val, or pass {train}."
        )
    # Otherwise a folder named train is a class: the vehicle. Splits under unknown names would pass for classes too.
    inner = [{path.name for path in _subfolders(folder)} for folder in folders]
    if len(inner) > 1 and len(shared := set.intersection(*inner)) > 1:
        log.warning(
            f"Taking {listing((folder.name for folder in folders), 5)} in {home} for classes, though each holds "
            f"{listing(sorted(shared), 5)}. If there are splits, lay them out as train/CLASS/ and test/CLASS/."
        )
    return _of_folder(contents, home)


def _of_folder(contents: Contents, folder: Path) -> Samples:
    """Labelled by its subfolders, if it has any."""
    paths = contents.under(folder)
    if not paths:
        raise _no_images(folder)
    # Archives unpack to seg_train/seg_train/, and some sets keep a split in train/images/.
    inner = {path.parts[len(folder.parts)] for path in paths}
    parent = folder / inner.pop() if inner in ({folder.name}, {"images"}) else folder
    depth = len(parent.parts)
    nested = [path for path in paths if len(path.parts) > depth + 1]
    if not nested:
        return Samples.of_files(paths, None, folder)
    if len(nested) < len(paths):
        loose = listing((path.name for path in paths if path.parent == parent), 3)
        log.warning(f"Left out images that lie beside the class folders of {parent}: {loose}.")
    samples = Samples.of_files(nested, [path.parts[depth] for path in nested], folder)
    for empty in [path for path in _subfolders(parent) if path.name not in samples.classes]:
        has_pictures = any(path.suffix.lower() in OTHER_PICTURES for path in below(empty, contents.others))
        if has_pictures or (split_kind(folder.name) == "train" and not entries(empty)):
            raise InputError(f"The class folder {empty} has no image that flint reads. Add some, or remove the folder.")
    return samples


def _no_images(folder: Path) -> InputError:
    return InputError(
        f"{folder} holds no images. --data takes class folders, a folder of images, IDX files, "
        "CIFAR-10 batches, QuickDraw .npy files, or a table of paths and labels."
    )
