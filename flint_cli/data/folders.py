"""Folders of images: a folder per class or none, with or without splits."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from flint_cli.data.formats import special_format
from flint_cli.data.mask_files import masks_among
from flint_cli.data.samples import Samples, Source
from flint_cli.data.split_names import TEST_NAMES, TRAIN_NAMES, SplitKind, split_kind, split_name
from flint_cli.support.errors import InputError, listing
from flint_cli.support.ownership import is_run, written_by_flint
from flint_cli.support.progress import log

# Formats that need an extra are listed even without it, so that they are refused by name and not passed over.
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
IMAGE_SUFFIXES |= {".dcm", ".dicom", ".heic", ".heif", ".avif"}
LITTER = ("__MACOSX", "@eaDir", "__pycache__")


def entries(folder: Path) -> list[Path]:
    """A folder's contents in name order, without what systems, editors and flint itself leave behind."""
    found = sorted(os.scandir(folder), key=lambda entry: entry.name)
    paths = [folder / entry.name for entry in found if not entry.name.startswith(".") and entry.name not in LITTER]
    linked = [folder / entry.name for entry in found if entry.is_symlink()]
    own = written_by_flint(folder, paths) | {path for path in linked if _leads_back(path)}
    own |= {folder / entry.name for entry in found if entry.is_dir(follow_symlinks=False) and _holds_runs(entry.path)}
    return [path for path in paths if path not in own]


def _leads_back(link: Path) -> bool:
    return Path(os.path.realpath(link.parent)).is_relative_to(os.path.realpath(link))


def _holds_runs(place: str) -> bool:
    """Whether a folder is a run, or a `runs/` with no other images."""
    folder = Path(place)
    return is_run(folder) or (folder.name == "runs" and next(image_files(folder), None) is None)


def image_files(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Image files at any depth, following links but not in circles."""
    real = folder.resolve()
    if real in parents:
        return
    contents = entries(folder)
    has_named_images = any(path.suffix.lower() in IMAGE_SUFFIXES for path in contents)
    for path in contents:
        if path.is_dir():
            yield from image_files(path, (*parents, real))
        elif path.suffix.lower() in IMAGE_SUFFIXES or (not has_named_images and _is_bare_dicom(path)):
            yield path


def _is_bare_dicom(path: Path) -> bool:
    """Scanners name their files IM0001, or by a dotted number."""
    is_bare = path.suffix.lower() in ("", ".ima") or path.suffix[1:].isdecimal()
    return is_bare and path.name != "DICOMDIR" and path.is_file() and special_format(path) == "DICOM"


def read_folders(root: Path, label: Callable[[Samples], Samples]) -> Source:
    """`label` is given each split, and may find its labels in a table."""
    folders = [path for path in entries(root) if path.is_dir()]
    train, tests = _split_folders(folders)
    if train and tests:
        splits = [label(_read_split(test)) for test in tests]
        # Competitions ship a labelled val/ beside an unlabelled test/.
        chosen = next((i for i, split in enumerate(splits) if split.labelled), 0)
        unused = [folder.name for folder in folders if folder not in (train, tests[chosen])]
        note = f" (not used: {listing(unused, 5)})" if unused else ""
        log.info(f"Data: training on {train.name}/ and testing on {tests[chosen].name}/{note}")
        return Source(label(_read_split(train)), splits.pop(chosen), spare=tuple(splits))
    names = [folder.name for folder in folders]
    if len(folders) == 1 and (train or tests):
        return Source(label(_read_split(folders[0])))
    if tests and len(tests) == len(folders):
        raise InputError(f"{root} holds {listing(names)} but no train folder. Point --data at one of them.")
    if train and any(path.parent != train for path in image_files(train)):
        others = listing(name for name in names if name != train.name)
        raise InputError(
            f"{root} holds {others} beside {train.name}. Name the test split test or val, or pass {train}."
        )
    # Otherwise a folder named train among others is a class: the vehicle.
    samples = _read_images(root)
    _warn_of_shared_folders(root, [root / name for name in samples.classes])
    return Source(samples)


def _split_folders(folders: list[Path]) -> tuple[Path | None, list[Path]]:
    """The training folder, and those that could be the test split, the likeliest first."""
    by_name = {folder.name.lower(): folder for folder in folders}
    train = next((by_name[name] for name in TRAIN_NAMES if name in by_name), None)
    tests = [by_name[name] for name in TEST_NAMES if name in by_name]
    if train and tests:
        return train, tests
    named = {folder: found for folder in folders if (found := split_name(folder.name))}
    # cars_train goes with cars_test, but freight_train does not go with test_tube.
    trains = [folder for folder, (kind, rest) in named.items() if kind == "train" and _partners(named, rest)]
    trains = [folder for folder in trains if next(image_files(folder), None)]
    trains = [folder for folder in trains if split_kind(folder.name)] or trains
    if len(trains) > 1:
        names = listing(folder.name for folder in trains)
        raise InputError(f"{trains[0].parent} has several training folders: {names}. Point --data at one of them.")
    if trains:
        return trains[0], _partners(named, named[trains[0]][1])
    train = train or next((folder for folder in folders if split_kind(folder.name) == "train"), None)
    return train, _partners(named, "")


def _partners(named: dict[Path, tuple[SplitKind, str]], rest: str) -> list[Path]:
    """The test folders, then the validation folders, whose names have the other words `rest`."""
    return [folder for kind in ("test", "val") for folder, found in named.items() if found == (kind, rest)]


def _read_split(split: Path) -> Samples:
    """Archives unpack to seg_train/seg_train/, and some sets keep a split in train/images/."""
    inner = [path for path in entries(split) if path.is_dir()]
    is_wrapper = len(inner) == 1 and inner[0].name in (split.name, "images")
    has_loose_images = any(path.suffix.lower() in IMAGE_SUFFIXES for path in entries(split))
    return _read_images(inner[0] if is_wrapper and not has_loose_images else split)


def _warn_of_shared_folders(root: Path, folders: list[Path]) -> None:
    """Splits under names of the user's own would otherwise pass for classes."""
    inner = [{path.name for path in entries(folder) if path.is_dir()} for folder in folders]
    if len(inner) > 1 and len(shared := set.intersection(*inner)) > 1:
        log.warning(
            f"Taking {listing((folder.name for folder in folders), 5)} in {root} for classes, though each holds "
            f"{listing(sorted(shared), 5)}. If there are splits, lay them out as train/CLASS/ and test/CLASS/."
        )


def _read_images(folder: Path) -> Samples:
    paths = list(image_files(folder))
    if not paths:
        raise InputError(
            f"{folder} holds no images. --data takes class folders, a folder of images, IDX files, "
            "CIFAR-10 batches, QuickDraw .npy files, or a table of paths and labels."
        )
    masks = masks_among(paths)
    if aside := {mask for found in masks.values() for mask in found}:
        log.info(f"Set aside {len(aside):,} masks in {folder}. The audit takes them for the subject.")
        paths = [path for path in paths if path not in aside]
    return replace(_by_folder(paths, folder), masks=masks)


def _by_folder(paths: list[Path], folder: Path) -> Samples:
    depth = len(folder.parts)
    # Once masks/ is set aside, images/ may be all that is left.
    if {path.parts[depth] for path in paths} == {"images"}:
        depth += 1
    nested = [path for path in paths if len(path.parts) > depth + 1]
    if not nested:
        return Samples.of_files(paths, None, folder)
    if len(nested) < len(paths):
        loose = listing((path.name for path in paths if path.parent == folder), 3)
        log.warning(f"Left out images that lie beside the class folders of {folder}: {loose}.")
    return Samples.of_files(nested, [path.parts[depth] for path in nested], folder)
